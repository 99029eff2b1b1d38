-- Applying moves, and verifying them.

create or replace function belay.sources_of(relations oid[], source text)
returns text[]
language plpgsql stable as $$
begin
  return array(select format(source, relation) from unnest(relations) relation);
end
$$;

create or replace function belay.tables_of(kinds bigint[])
returns oid[]
language plpgsql immutable as $$
begin
  return array(select distinct belay.table_of_kind(kind) from unnest(kinds) kind order by 1);
end
$$;

create or replace function belay.count_images()
returns bigint
language plpgsql set enable_seqscan = off set jit = off as $$
begin
  return (select count(*) from belay.streamed_images());
end
$$;

-- The inverse is captured like any write, so a cascade or a trigger that could not be silenced shows in the images.
create or replace function belay.require_no_more_images(expected bigint, relations oid[])
returns void
language plpgsql as $$
begin
  if belay.count_images() <> expected then
    raise sqlstate 'P0B01' using message =
      format('a trigger, rule or cascade changed what the undo did to %s', array_to_string(relations::regclass[], ', '));
  end if;
end
$$;

-- Those of the kinds that the moves have. Tables without triggers are not read, since there an empty write costs nothing.
create or replace function belay.kinds_present(kinds bigint[], source text, rules jsonb, replaced oid[])
returns bigint[]
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
  relation oid;
  absent bigint[] := '{}';
  present bigint[];
begin
  for relation in select distinct t.relation from belay.set_off_by(belay.kinds_on(belay.tables_of(kinds))) t loop
    execute belay.with_rights_sql(array[relation],
      format('select array(select distinct %s::bigint * 4 + num_nonnulls(old_row) * 2 + num_nonnulls(new_row) from (%s) m)', relation,
        belay.paired_sql(relation, source, relation <> all (replaced), belay.loose_columns(relation, rules -> relation::text))),
      'present bigint[]', array[format(source, relation)])
    into present;
    absent := absent || array(select unnest(belay.kinds_on(array[relation])) except select unnest(present));
  end loop;
  return array(select unnest(kinds) except select unnest(absent));
end
$$;

-- A WITH clause that makes those kinds of move. It gives their rows as `written`, and counts for each table in `counted`:
-- the moves `wanted`, those `done` as wanted, and the moves of any kind that there are. Null if there can be none.
-- Tables that are `replaced` have no row updated in place.
create or replace function belay.inverse_sql(kinds bigint[], source text, rules jsonb, replaced oid[], fires boolean, on_copies boolean)
returns text
language plpgsql as $$
declare
  paired text;
  totals text;
begin
  select string_agg(format('paired_%s as materialized (%s)', relation,
      case when rules -> relation::text ? 'savesImages' then belay.updates_sql(relation, source, loose)
        else belay.paired_sql(relation, source, relation <> all (replaced), loose) end), ','),
    string_agg(format('select %1$s::oid, 0, count(*) filter (where %2$s), count(*) from paired_%1$s', relation,
      (select string_agg(belay.kind_condition_sql(kind), ' or ') from unnest(kinds) kind where belay.table_of_kind(kind) = relation)), ' union all ')
  into paired, totals
  from unnest(belay.tables_of(kinds)) relation, belay.loose_columns(relation, rules -> relation::text) loose;

  return (
    select format($sql$
      with %s, %s, written as (%s),
      counted as (
        select relation, sum(wanted) as wanted, sum(done) as done, sum(total) as total
        from (select relation, same::integer, 0, 0 from written union all %s) sides (relation, done, wanted, total)
        group by relation)$sql$, paired, string_agg(ctes, ','), belay.written_sql(array_agg(kind)), totals)
    from unnest(kinds) kind, belay.table_of_kind(kind) relation,
      belay.write_sql(kind, format('select * from paired_%s where %s', relation, belay.kind_condition_sql(kind)),
        case when on_copies then belay.copy_of(relation) end, fires, rules -> relation::text,
        case when fires and rules -> relation::text ? 'mayBeStamps' then 'rows' when rules -> relation::text ? 'savesImages' then 'images' end) ctes
    where ctes is not null
    having count(*) > 0);
end
$$;

-- Makes those kinds of move in one statement, and returns how many there were. It raises P0B01 if a row was not found or
-- did not come out as wanted.
create or replace function belay.run_moves(kinds bigint[], source text, rules jsonb, replaced oid[], on_copies boolean)
returns bigint
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
  relations oid[] := belay.tables_of(kinds);
  statement text := belay.inverse_sql(kinds, source, rules, replaced, false, on_copies);
  moves bigint;
  unrestored oid;
begin
  if statement is null then
    return 0;
  end if;
  statement := belay.with_rights_sql(relations, statement || ' select sum(wanted), min(relation) filter (where done <> wanted) from counted',
    'moves numeric, unrestored oid', belay.sources_of(relations, source), writes => true);
  perform set_config('search_path', belay.admins_path_for(relations), true);
  execute statement into moves, unrestored;
  perform pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true);
  if unrestored is not null then
    raise sqlstate 'P0B01' using message = format('running its undo did not bring %s back to how it was', unrestored::regclass);
  end if;
  return moves;
end
$$;

-- All tables go in one statement. Foreign keys are then checked once, at its end, so cycles need no order.
-- Tables that run the agent's code get a statement of their own, with its rights.
create or replace function belay.run_moves_by_rights(kinds bigint[], source text, rules jsonb, replaced oid[], on_copies boolean)
returns bigint
language plpgsql as $$
declare
  agents bigint[] := array(select unnest(kinds) intersect select unnest(belay.kinds_on(belay.agents_share(belay.tables_of(kinds)))));
  admins bigint[] := array(select unnest(kinds) except select unnest(agents));
  moves bigint;
begin
  if agents = '{}' or admins = '{}' then
    return belay.run_moves(kinds, source, rules, replaced, on_copies);
  end if;
  begin
    moves := belay.run_moves(agents, source, rules, replaced, on_copies);
    return moves + belay.run_moves(admins, source, rules, replaced, on_copies);
  -- A key between the two statements' tables may hold in the other order.
  exception when foreign_key_violation or restrict_violation then
    moves := belay.run_moves(admins, source, rules, replaced, on_copies);
    return moves + belay.run_moves(agents, source, rules, replaced, on_copies);
  end;
end
$$;

-- How those moves can be made with no trigger firing: 'as-is', 'replica', 'disable' or 'copy'.
-- DISABLE TRIGGER blocks the table's writers, so a drill uses it only where its transaction blocks them already.
create or replace function belay.way_to_silence(kinds bigint[], purpose text, replaces boolean)
returns text
language plpgsql as $$
declare
  noisy oid[] := array(select distinct relation from belay.set_off_by(kinds));
begin
  if purpose = 'dry-run' or purpose = 'drill' and exists (select from unnest(belay.tables_of(kinds)) r where row_security_active(r)) then
    return 'copy';
  -- In the tables themselves, Postgres would check a deferred key that is broken for now.
  elsif purpose = 'drill' and belay.note('open_keys') is not null then
    return 'copy';
  elsif noisy = '{}' and not replaces then
    return 'as-is';
  elsif belay.can_silence_triggers() then
    return 'replica';
  elsif noisy = '{}' then
    return 'as-is';
  elsif purpose = 'undo' or noisy <@ array(select belay.exclusive_locks()) then
    return 'disable';
  elsif purpose = 'drill' then
    return 'copy';
  end if;
  raise sqlstate 'P0B01' using message = format('the triggers of %s cannot be silenced without blocking its writers', noisy[1]::regclass);
end
$$;

-- Applies those kinds of move, and verifies them: every row came out as wanted, and nothing else was written.
--   triggers: 'silenced', or 'fire' on one table, after which the caller has to put right what the triggers did
--   purpose:  'undo', 'dry-run', 'drill', or 'drill-in-place' where later work needs the tables' own rows
-- Returns what belay.fire_moves does, or the `way` that it was silenced. After 'replica', an undo has to check foreign keys.
create or replace function belay.apply_moves(kinds bigint[], source text, triggers text, purpose text, rules jsonb default '{}')
returns jsonb
language plpgsql set search_path = pg_catalog, pg_temp set enable_seqscan = off set enable_nestloop = on set jit = off as $$
declare
  relations oid[] := belay.tables_of(kinds);
  parked oid[] := '{}';
  replaced oid[] := '{}';
  present bigint[];
  way text;
  parked_rules jsonb;
  switches record;
  images bigint;
  moves bigint;
  culprit oid;
  culprit_schema text;
  culprit_name text;
begin
  if triggers = 'fire' then
    -- A trigger for each statement would fire even for no rows.
    if exists (select from pg_trigger where tgrelid = relations[1] and tgtype & 1 = 0 and tgname <> 'belay_truncate') then
      kinds := belay.kinds_present(kinds, source, rules, '{}');
    end if;
    return belay.fire_moves(kinds, source,
      jsonb_build_object(relations[1], belay.with_watched_columns(relations[1], source, rules -> relations[1]::text)));
  end if;

  loop
    present := belay.kinds_present(kinds, source, rules, replaced);
    if present = '{}' then
      return '{}';
    end if;

    way := belay.way_to_silence(present, purpose, replaced <> '{}');
    if way in ('replica', 'copy') and purpose in ('drill', 'drill-in-place') and belay.kinds_on(relations) <@ kinds then
      perform belay.require_constraints(relations, source, way = 'copy');
    end if;
    begin
      select array_agg(belay.switch_sql(relation, what, name, 'D')) as off, array_agg(belay.switch_sql(relation, what, name, state)) as back
      into switches
      from belay.set_off_by(present)
      where way = 'disable';
      perform belay.alter_tables(switches.off);
      perform belay.set_replication_role(case when way = 'replica' then 'replica' else 'origin' end);
      if way = 'copy' then
        perform belay.fill_copy(relation, source) from unnest(belay.tables_of(present)) relation;
        perform set_config('enable_nestloop', 'off', true), set_config('enable_seqscan', 'on', true);
      end if;

      images := belay.count_images();
      select coalesce(sum(belay.park(r, source, rules -> r::text, way = 'copy')), 0),
        rules || coalesce(jsonb_object_agg(r, coalesce(rules -> r::text, '{}') || '{"parked": true}'), '{}')
      into moves, parked_rules
      from unnest(parked) r;
      moves := moves + belay.run_moves_by_rights(present, source, parked_rules, replaced, way = 'copy');
      if way <> 'copy' then
        -- One that is always enabled may be deferred as well.
        if belay.has_deferrable_triggers(relations) and belay.kinds_on(relations) <@ kinds then
          perform belay.fire_deferred();
        end if;
        perform belay.require_no_more_images(images + moves, belay.tables_of(present));
      end if;
      perform belay.set_replication_role('origin');
      perform belay.alter_tables(switches.back);
      return jsonb_build_object('way', way);
    exception when integrity_constraint_violation or data_exception then
      get stacked diagnostics culprit_name = table_name, culprit_schema = schema_name;
      culprit := case when way = 'copy' then substring(culprit_name from '^belay_copy_([0-9]+)$')::oid
        when culprit_name <> '' then to_regclass(format('%I.%I', culprit_schema, culprit_name)) end;
      if sqlstate in ('23505', '23P01') and belay.kinds_on(array[culprit]) <@ kinds and culprit <> all (parked || replaced) then
        parked := parked || culprit;
      elsif parked <> '{}' then
        -- The rows go out and come in again instead. Without replica mode that sets off their foreign keys' actions.
        replaced := replaced || parked;
        parked := '{}';
        if way = 'copy' and not belay.can_silence_triggers() and exists (
          select from pg_constraint where confrelid = any (replaced) and confdeltype <> 'a')
        then
          raise sqlstate 'P0B01' using message = format('the values that were swapped in %s cannot be put back without deleting rows that others may refer to',
            array_to_string(replaced::regclass[], ', '));
        end if;
      else
        raise;
      end if;
    end;
  end loop;
end
$$;
