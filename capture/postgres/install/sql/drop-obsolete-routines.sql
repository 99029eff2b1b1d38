-- Runs before the routine files are installed over older ones. It tries each definition, since only Postgres can say
-- which routine that replaces. Routines that stay keep their OIDs, which triggers and running gateways hold.
-- Those that stored inverses call are never obsolete: they stay in the files, as test/upgrade/ checks.
do $drop$
declare
  earlier constant text[] := array(select concat(oid, ' ', xmin) from pg_proc where pronamespace = 'belay'::regnamespace);
  -- What an object outside the schema needs, such as a capture trigger or a user's view. CASCADE must not reach that.
  needed constant oid[] := array(
    with recursive need(routine) as (
      select refobjid
      from pg_depend
      join pg_proc p on refclassid = p.tableoid and refobjid = p.oid and pronamespace = 'belay'::regnamespace
      left join pg_trigger t on classid = t.tableoid and objid = t.oid
      left join pg_class c on c.oid = t.tgrelid
      left join pg_proc caller on classid = caller.tableoid and objid = caller.oid
      where coalesce(c.relnamespace, caller.pronamespace, 0) <> 'belay'::regnamespace
      union
      select refobjid from need join pg_depend on classid = 'pg_proc'::regclass and objid = routine and refclassid = classid)
    select routine from need);
  definition text;
  old record;
begin
  for definition in select json_array_elements_text(current_setting('belay_install.definitions')::json) loop
    begin
      execute definition;
    exception when invalid_function_definition or wrong_object_type then
      -- OR REPLACE cannot change a result type or a parameter's name.
      for old in
        select oid, oid::regprocedure::text as signature from pg_proc
        where pronamespace = 'belay'::regnamespace and proname = substring(definition from 'belay\.(\w+)')
      loop
        execute format('drop routine if exists %s %s', old.signature, case when old.oid <> all (needed) then 'cascade' end);
      end loop;
      execute definition;
    end;
  end loop;

  for old in
    select oid, proname, oid::regprocedure::text as signature, pg_get_function_arguments(oid) as parameters,
      pg_get_function_result(oid) as result
    from pg_proc
    where pronamespace = 'belay'::regnamespace and concat(oid, ' ', xmin) = any (earlier) and oid <> all (needed)
  loop
    if belay.is_compiled(old.proname) then
      -- A session may still call it by OID, and what it calls may be gone. Null sends that session to the general proof.
      execute format('create or replace function belay.%I(%s) returns %s language sql as %L',
        old.proname, old.parameters, old.result, 'select null::' || old.result);
    else
      execute format('drop routine if exists %s cascade', old.signature);
    end if;
  end loop;
end
$drop$
