-- The short way through an undo: where each row is still where the run wrote it, the images, reversed, are the plan.

-- Whether the short way is worth trying, and whether Postgres itself would refuse all that a plan would.
create or replace function belay.looks_untouched(relation oid)
returns boolean
language plpgsql as $$
#variable_conflict use_column
begin
  -- Replica mode does not check these constraints, and a trigger that fires could do something that lasts.
  if exists (select from pg_constraint where conrelid = $1 and contype in ('p', 'u', 'x') and condeferrable)
    or exists (
      select from pg_trigger
      where tgrelid = $1 and not tgisinternal and tgname not in ('belay_capture', 'belay_truncate') and tgenabled in ('A', 'R'))
  then
    return false;
  end if;
  return (
    select count(*) = (select sum(total) from pg_temp.belay_source where relation = $1)
      -- Without a key, nothing would pair a row that was deleted with its copy that was inserted.
      and (belay.key_index($1) is not null or not (bool_or(old_row is null) and bool_or(new_row is null)))
      and belay.all_still_there($1, array_agg(location) filter (where old_row is not null))
    from pg_temp.belay_reversed
    where relation = $1
  ) is true;
end
$$;

-- Whether a foreign key's action could reach code of the user's, which might veto it or do something that lasts.
create or replace function belay.cascades_into_code(relations oid[])
returns boolean
language sql stable as $$
  select exists (select from unnest(belay.with_cascades(relations)) relation where not belay.is_plain(relation))
$$;

-- The direct inverse of the chosen images, or null where it will not do. It has to run before the transaction turns capture on.
create or replace function belay.direct_undo_sql()
returns text
language plpgsql as $$
declare
  source constant text := $sql$
    select location, new_row as old_row, old_row as new_row
    from (select distinct tx, table_oid from pg_temp.belay_source where relation = %s) source
    join belay.image using (tx, table_oid)
    where old_row is distinct from new_row$sql$;
begin
  return (
    select belay.direct_inverse_sql(belay.kinds_undoing(jsonb_agg(counted)), source, 'images')
    from (
      select relation::bigint as "table", sum(inserted) as inserted, sum(updated) as updated,
             sum(total - inserted - updated) as deleted
      from pg_temp.belay_source
      group by relation
    ) counted
    having current_setting('session_replication_role') = 'origin'
      and not belay.cascades_into_code(array_agg("table"::oid))
  );
end
$$;

-- Runs it, and saves the undo's images in the same statement. Postgres's counters show that nothing else was written.
-- After false, the caller has to roll back.
create or replace function belay.run_direct_undo(inverse text)
returns boolean
language plpgsql set enable_seqscan = off set jit = off set enable_nestloop = on as $$
declare
  moves bigint;
  restored bigint;
begin
  select count(*) filter (where old_row is distinct from new_row) into moves
  from pg_temp.belay_reversed
  having count(*) = (select sum(total) from pg_temp.belay_source);
  if moves is null then
    return false;
  end if;

  execute inverse || $sql$
    insert into belay.image (tx, step, table_oid, location, cause, old_row, new_row)
    select $1, 0, relation, location, 's', old_row, new_row from written where same$sql$
  using belay.this_transaction();
  get diagnostics restored = row_count;

  return restored = moves and (
    select sum(belay.rows_counted(relation)) = moves and bool_and(relkind <> 'f')
    from belay.write_locks()
    join pg_class c on c.oid = relation
    where relkind in ('r', 'm', 'f') and relpersistence <> 't' and relnamespace <> 'belay'::regnamespace
  ) is true;
end
$$;

-- The same for updates whose triggers fire. Besides those rows, Postgres's counters must show only rows appended to logs,
-- which need no images. Returns the rules with the number of those, or null if the caller has to roll back.
create or replace function belay.run_direct_revert(relations oid[], source text, rules jsonb)
returns jsonb
language plpgsql as $$
declare
  outcome jsonb;
  moves jsonb := '{}';
  written oid;
begin
  if belay.agent_role() is not null then
    return null;
  end if;
  foreach written in array relations loop
    outcome := belay.apply_moves(array[belay.kind_of_move(written, true, true)], source, 'fire', 'undo',
      jsonb_build_object(written, (rules -> written::text) - 'mayBeStamps' || '{"savesImages": true}'));
    if (outcome -> 'as_wanted')::boolean is not true then
      return null;
    end if;
    moves := moves || jsonb_build_object(written, outcome -> 'moves');
  end loop;

  for written in
    select c.oid from belay.write_locks() join pg_class c on c.oid = relation
    where relkind in ('r', 'm', 'f') and relpersistence <> 't' and relnamespace <> 'belay'::regnamespace
  loop
    if not belay.is_counted(written) or belay.has_deferrable_triggers(array[written]) then
      return null;
    elsif rules -> written::text ? 'log' and belay.rows_counted(written) = pg_stat_get_xact_tuples_inserted(written) then
      rules := jsonb_set(rules, array[written::text, 'appends'], to_jsonb(belay.rows_counted(written)));
    elsif to_jsonb(belay.rows_counted(written)) <> coalesce(moves -> written::text, '0') then
      return null;
    end if;
  end loop;
  -- TRUNCATE and DDL show in neither.
  return case when current_setting('track_counts')::boolean and not exists (
    select from belay.write_locks() join belay.user_tables() t on t.oid = relation where altered) then rules end;
end
$$;
