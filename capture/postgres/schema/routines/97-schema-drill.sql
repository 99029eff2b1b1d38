-- Running the inverse of a schema change, in earnest or as a drill.

-- DDL runs the expressions that it adds or checks, so under a lesser role it runs as that role, which made the change.
-- Left to Belay's role are its own routines, which see to that themselves, and the statements that run nothing.
create or replace function belay.run_script_item(statement text)
returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
  path constant text := 'pg_catalog, public, pg_temp';
  own text := substring(statement from $re$^select belay\.(?:[^';]|'[^']*')*$re$);
begin
  if belay.agent_role() is null then
    perform set_config('search_path', path, true);
    execute statement;
  elsif own is not null then
    execute own;
    if own <> statement then
      perform belay.run_script_item(ltrim(substr(statement, length(own) + 1), '; '));
    end if;
  elsif statement ~ '^(drop (?!table )|comment on |grant |revoke |alter publication |CREATE TRIGGER (?!.* WHEN ))' then
    execute statement;
  else
    perform from belay.as_agent(statement, null, null, path, true) t (nothing text);
  end if;
end
$$;

-- Postgres checks the key with a query, from which forced row security would hide rows.
create or replace function belay.add_foreign_key(statement text)
returns void
language plpgsql as $$
declare
  forced text[];
begin
  perform belay.run_script_item(statement);
exception when insufficient_privilege then
  forced := array(
    select name from pg_class, concat(oid::regclass) name
    where relforcerowsecurity and (strpos(statement, name || ' add ') > 0 or strpos(statement, ' ' || name || '(') > 0));
  if forced = '{}' then
    raise;
  end if;
  perform belay.run_own_ddl(format('alter table only %s no force row level security', name)) from unnest(forced) name;
  perform belay.run_script_item(statement);
  perform belay.run_own_ddl(format('alter table only %s force row level security', name)) from unnest(forced) name;
end
$$;

-- Runs a script stage by stage. A statement that fails is tried again whenever others have made headway, which
-- settles the order of dependencies without knowing them. Returns those that still fail, with their errors.
create or replace function belay.run_script(stages jsonb, waiting jsonb default '[]')
returns jsonb
language plpgsql set check_function_bodies = off set client_min_messages = error
  set search_path = pg_catalog, pg_temp set standard_conforming_strings = on set default_tablespace = '' as $$
declare
  stage jsonb;
  item jsonb;
  failed jsonb;
begin
  for stage in select jsonb_array_elements(stages) loop
    waiting := waiting || stage;
    loop
      failed := '[]';
      for item in select jsonb_array_elements(waiting) loop
        begin
          if item ->> 'sql' ~ '^alter table .* FOREIGN KEY ' then
            perform belay.add_foreign_key(item ->> 'sql');
          else
            perform belay.run_script_item(item ->> 'sql');
          end if;
        exception
          when sqlstate 'BL001' or lock_not_available or deadlock_detected or serialization_failure then raise;
          when others then failed := failed || (item || jsonb_build_object('error', sqlerrm));
        end;
      end loop;
      exit when jsonb_array_length(failed) in (0, jsonb_array_length(waiting));
      waiting := failed;
    end loop;
    waiting := failed;
  end loop;
  return waiting;
end
$$;

-- The images, without what an event trigger may write about a statement: new rows, and its removal of those at once.
create or replace function belay.count_images_besides_logs()
returns bigint
language plpgsql set enable_seqscan = off set jit = off as $$
begin
  if not exists (select from pg_event_trigger) then
    return belay.count_images();
  end if;
  return (
    select count(*) from belay.image
    where tx = belay.this_transaction()
      and case when old_row is null then new_row is null else not (cause = 's' and new_row is null and old_writer = xmin) end);
end
$$;

-- The script itself must leave no image: one would mean that it cascaded into a table that it does not restore.
create or replace function belay.run_script_alone(stages jsonb, waiting jsonb)
returns jsonb
language plpgsql set plan_cache_mode = force_generic_plan as $$
declare
  images bigint;
begin
  if stages = '[]' and waiting = '[]' then
    return waiting;
  end if;
  images := belay.count_images_besides_logs();
  waiting := belay.run_script(stages, waiting);
  if images <> belay.count_images_besides_logs() then
    raise exception 'putting a table back whole would cascade into rows that refer to it';
  end if;
  return waiting;
end
$$;

-- Runs the inverse in a subtransaction, reports what it left, and rolls it back.
create or replace function belay.drill_schema_change(request jsonb)
returns jsonb
language plpgsql set row_security = off as $$
declare
  step integer := (request -> 'step')::integer;
  scope constant text[] := belay.texts(request -> 'scope');
  first_oid constant oid := belay.next_oid();
  first_xid constant xid := belay.xid_floor();
  counters constant jsonb := belay.catalog_counters();
  rows_written constant jsonb := belay.rows_written();
  moved text[];
  reach text[];
  stamps jsonb;
  written oid[];
  waiting jsonb;
  touched text[];
  left_out text[] := belay.texts(request -> 'leftAlone');
  result jsonb;
begin
  begin
    perform belay.set_pending_aside();
    perform belay.set_note('first_open_step', step::text);
    written := array(select distinct table_oid from belay.open_images());

    waiting := belay.run_script_alone(request -> 'beforeRows', '[]');
    if written <> '{}' then
      perform belay.apply_moves(belay.kinds_on(written), 'select * from belay.moves_left(%s, null, false)', 'silenced', 'drill-in-place');
    end if;
    waiting := belay.run_script_alone(request -> 'afterRows', waiting);

    -- What the inverse alters without a lock, it names, and so that is in the scope.
    moved := belay.moved_catalogs(counters);
    reach := array(select unnest(belay.within_reach(moved, true)) except select unnest(scope));
    select * into stamps, touched from belay.stamps_in_subtransaction(reach, moved, first_xid);
    touched := belay.lasting(touched || belay.made_between(first_oid, belay.next_oid(), moved));
    if left_out <> '{}' then
      left_out := array(select unnest(left_out) intersect select unnest(belay.column_stamps(scope)));
    end if;
    result := jsonb_build_object(
      'failure', coalesce((waiting -> 0 ->> 'error') || ', in: ' || left(waiting -> 0 ->> 'sql', 200),
        belay.doubt_about_schema_drill(first_oid, rows_written)),
      'fingerprints', belay.fingerprints(array(select unnest(touched) union select unnest(scope)), left_out),
      'wrongValues', array(
        select wanted ->> 'name' from jsonb_array_elements(request -> 'checks') wanted
        where waiting = '[]' and wanted ->> 'digest' is distinct from case
          when to_regclass(wanted ->> 'name') is null then null
          when wanted ? 'names' then belay.rows_digest((wanted ->> 'name')::regclass, belay.texts(wanted -> 'names'))
          else belay.sequence_position((wanted ->> 'name')::regclass) end));
    raise sqlstate 'BL000';
  exception
    -- A code that ends in 000 also catches the rest of its class, such as a guard's objection.
    when sqlstate 'BL000' then
      if result is null then
        return jsonb_build_object('failure', sqlerrm);
      end if;
    when lock_not_available or deadlock_detected or serialization_failure then raise;
    when others then return jsonb_build_object('failure', sqlerrm);
  end;
  -- What the inverse touched beyond the statement's own objects and columns has to be left as it stands now.
  return result || jsonb_build_object('bystanders', belay.fingerprints(array(
    select unnest(touched || belay.lasting(belay.differing(stamps, belay.stamps(reach, moved)))) except select unnest(scope))),
    'disturbed', case when cardinality(left_out) < jsonb_array_length(request -> 'leftAlone') then belay.fingerprints(scope, left_out) end);
end
$$;
