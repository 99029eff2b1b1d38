-- The direct inverse: each image, reversed, is a move as it stands. It saves the netting, the pairing and the capture
-- triggers, and can only pass. The drill and undo both try it first wherever belay.direct_inverse_sql gives one.

-- Whether nothing but keys and built-in checks runs when the table is written, and none of that is deferred.
create or replace function belay.is_plain(relation oid)
returns boolean
language plpgsql stable as $$
begin
  return (
    select belay.is_armed(relation)
      and not exists (
        select from pg_trigger
        where tgrelid = relation and tgname not in ('belay_capture', 'belay_truncate')
          and (not tgisinternal or tgdeferrable or tgenabled <> 'O'))
      and not exists (select from pg_rewrite where ev_class = relation)
      and not belay.has_lax_checks(array[relation])
      and belay.lossy_column(relation) is null);
end
$$;

-- A WITH clause that makes those kinds of move, and gives their rows as `written`. Null where the tables do not allow it.
create or replace function belay.direct_inverse_sql(kinds bigint[], source text, gives text)
returns text
language plpgsql stable as $$
begin
  if exists (select from unnest(belay.tables_of(kinds)) relation where not belay.is_plain(relation)) then
    return null;
  end if;
  return (
    select format('with %s, written as (%s)', string_agg(ctes, ','), belay.written_sql(kinds))
    from unnest(kinds) kind, belay.table_of_kind(kind) relation,
      belay.write_sql(kind,
        format('select location, old_row, new_row, new_row::%s as r from (%s) i where %s offset 0',
          relation::regclass, format(source, relation), belay.kind_condition_sql(kind)),
        null, false, null, gives) ctes
    -- A row that was deleted and inserted again has to be updated in place, or its delete would cascade.
    having bool_and(ctes is not null and not (kind % 4 = 1 and kind + 1 = any (kinds)))
      and not belay.runs_agents_code(array_agg(relation))
  );
end
$$;

-- Called before the statement ends. Unless a foreign key has yet to be checked, its error is the answer, and cuts the
-- statement short before the capture triggers can fire.
create or replace function belay.end_direct_drill(restored_all boolean, moves_keys boolean)
returns boolean
language plpgsql as $$
begin
  if not restored_all then
    raise sqlstate 'BL000';
  elsif not moves_keys then
    raise sqlstate 'BL001';
  end if;
  return false;
end
$$;

-- A PL/pgSQL block that drills this transaction's `belay_images` images, and sets `belay_drilled` if that passed.
-- A statement that runs to its end must have made as many images again: any more were made by a cascade.
create or replace function belay.direct_drill_sql(kinds bigint[])
returns text
language sql stable as $$
  select $sql$
    declare
      belay_saved bigint := pg_stat_get_xact_tuples_inserted('belay.image'::regclass);
    begin $sql$
    || belay.direct_inverse_sql(kinds,
      'select location, new_row as old_row, old_row as new_row from belay.image where tx = belay.this_transaction() and table_oid = %s',
      'keys')
    || $sql$
      select belay.end_direct_drill(count(*) filter (where same) = belay_images, bool_or(moves_keys)) into belay_drilled from written;
      belay_drilled := pg_stat_get_xact_tuples_inserted('belay.image'::regclass) = belay_saved + belay_images;
      raise sqlstate 'BL000';
    exception
      when sqlstate 'BL001' then belay_drilled := true;
      when serialization_failure or deadlock_detected then raise;
      when others then null;
    end;$sql$
$$;

-- Runs that block once, as a compiled proof does each time. False says only that belay.apply_moves has to decide.
create or replace function belay.passes_direct_drill(changes jsonb)
returns boolean
language plpgsql set enable_seqscan = off set jit = off set enable_nestloop = on set enable_tidscan = on as $$
declare
  block text;
begin
  if belay.note('first_open_step') is null and not jsonb_path_exists(changes, '$[*] ? (@.truncated != null)')
    and current_setting('transaction_isolation') <> 'serializable' and current_setting('session_replication_role') = 'origin'
  then
    block := belay.direct_drill_sql(belay.kinds_undoing(changes));
  end if;
  if block is null then
    return false;
  end if;
  -- DO gives no result, but can leave one in a setting.
  execute format('do %L', format($sql$
#variable_conflict use_column
    declare belay_images bigint := %s; belay_drilled boolean := false;
    begin %s perform set_config('belay.drilled', belay_drilled::text, true); end$sql$, belay.images_in(changes), block));
  return current_setting('belay.drilled')::boolean;
end
$$;
