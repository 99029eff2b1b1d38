-- A routine by its OID, or all that a name may call. Inside other code, a name counts in every schema.
with request(question) as (select convert_from($1, 'UTF8')::jsonb),
schemas as (
  select oid
  from pg_catalog.pg_namespace, request
  where case when question ? 'schema' then
      nspname = question ->> 'schema' or question ->> 'schema' = 'pg_temp' and oid = pg_my_temp_schema()
    else question ? 'path' or nspname = any(current_schemas(true)) end
),
named(routine) as (
  select (question ->> 'oid')::oid from request where question ? 'oid'
  union all
  select p.oid
  from request join pg_catalog.pg_proc p on proname = (question ->> 'name')::name
  where pronamespace in (table schemas) and case question ->> 'via'
    when 'function' then true
    when 'field' then pronargs - pronargdefaults = 1
    when 'row-field' then pronargs - pronargdefaults = 1
      and (select typtype in ('c', 'p', 'd') from pg_catalog.pg_type t where t.oid = proargtypes[0])
  end
  union all
  select oprcode::oid
  from request join pg_catalog.pg_operator o on oprname = (question ->> 'name')::name
  where question ->> 'via' = 'operator' and o.oid >= 16384 and oprnamespace in (table schemas)
),
described(routines) as (
  select to_jsonb(array(
    select jsonb_build_object(
      'oid', p.oid::int8,
      'schema', nspname,
      'name', proname,
      'builtin', p.oid < 16384,
      'volatile', provolatile = 'v',
      'language', lanname,
      'trusted', lanpltrusted,
      'extension', (
        select extname
        from pg_catalog.pg_depend join pg_catalog.pg_extension e on e.oid = refobjid
        where classid = p.tableoid and objid = p.oid and deptype = 'e'),
      'aliasOf', case when p.oid >= 16384 and lanname = 'internal' and prokind <> 'a' then (
        select min(b.proname) from pg_catalog.pg_proc b where b.oid < 16384 and b.prosrc = p.prosrc and b.provolatile = 'v'
      ) end,
      'source', prosrc,
      'atomic', case when p.oid >= 16384 and prosqlbody is not null then pg_get_function_sqlbody(p.oid) end,
      'parameters', array(
        select jsonb_build_object(
          'name', coalesce(name, ''), 'type', format_type(type, null), 'isOutput', coalesce(mode in ('o', 'b', 't'), false))
        from unnest(coalesce(proallargtypes, proargtypes::oid[]), proargnames, proargmodes) parameter(type, name, mode)
        where lanname = 'plpgsql'),
      'returns', case
        when proretset then 'set'
        when prorettype = any('{trigger, event_trigger, void}'::regtype[]) then format_type(prorettype, null)
        else 'value'
      end,
      'settings', (
        select coalesce(jsonb_object_agg(lower(option_name), option_value), '{}') from pg_options_to_table(proconfig)),
      'definer', case when prosecdef then pg_get_userbyid(proowner) end,
      'uses', '[]'::jsonb)
    from pg_catalog.pg_proc p
    join pg_catalog.pg_namespace n on n.oid = pronamespace
    join pg_catalog.pg_language l on l.oid = prolang
    where p.oid = any(array(table named)) and (p.oid >= 16384 or provolatile = 'v' or question ? 'oid')))
  from request
)
select convert_to(case when question ? 'oid' then routines else jsonb_build_object(
  'exists', exists (table named) or exists (select from pg_catalog.pg_type where typname = (question ->> 'name')::name),
  'routines', routines) end::text, 'UTF8')
from request, described
