-- Functions, procedures, operators and casts. An OID below 16384 is that of an object that comes with Postgres.
-- Each connection has to plan these anew, which the early returns mostly spare it.

create or replace function belay.describe_is_own(routine oid)
returns boolean
language plpgsql stable as $$
begin
  return (select nspname = 'belay' from pg_proc p join pg_namespace n on n.oid = pronamespace where p.oid = routine);
end
$$;

-- Leaves out the built-ins that are not volatile, which are nearly all that a statement calls.
create or replace function belay.describe_notable(routines oid[])
returns int8[]
language plpgsql stable as $$
begin
  if routines = '{}' then
    return '{}';
  end if;
  return array(select oid::int8 from pg_proc where oid = any(routines) and (oid >= 16384 or provolatile = 'v'));
end
$$;

-- The functions of users' casts that Postgres may apply to these types unasked.
create or replace function belay.describe_casts(types oid[])
returns int8[]
language plpgsql stable as $$
begin
  return belay.describe_notable(array(
    select castfunc
    from pg_cast
    where oid >= 16384 and castcontext <> 'e' and case
      -- A cast between text and a user's type concerns that type, not every text.
      when greatest(castsource, casttarget) < 16384 then array[castsource, casttarget] && types
      else castsource >= 16384 and castsource = any(types) or casttarget >= 16384 and casttarget = any(types)
    end
  ));
end
$$;

-- The functions in stored expressions, and in the defaults and checks of the domains that they or `types` involve.
-- Reading the trees takes no lock, and gives the very overloads that will run.
create or replace function belay.describe_called(trees text, types oid[])
returns int8[]
language plpgsql stable as $$
declare
  seen     oid[] := '{}';
  routines oid[] := '{}';
begin
  if coalesce(trees, '') = '' and 16384 > all(types) then
    return '{}';
  end if;
  loop
    routines := routines || array(select id[1]::oid from regexp_matches(trees, ':(?:op)?funcid ([0-9]+)', 'g') id);
    types := array(
      select type
      from unnest(types || array(select id[1]::oid from regexp_matches(trees, ':resulttype ([0-9]+)', 'g') id)) type
      where type >= 16384 and type <> all(seen)
    );
    exit when types = '{}';
    seen := seen || types;
    trees := concat(
      (select string_agg(conbin::text, ' ') from pg_constraint where contypid = any(types)),
      (select string_agg(typdefaultbin::text, ' ') from pg_type where oid = any(types)));
    types := array(
      select unnest(array[typbasetype, typelem] || array(select atttypid from pg_attribute where attrelid = typrelid))
      from pg_type
      where oid = any(types)
    );
  end loop;
  return belay.describe_notable(routines);
end
$$;

create or replace function belay.describe_uses(routine pg_proc)
returns int8[]
language plpgsql stable as $$
declare
  types oid[] := routine.proargtypes::oid[] || routine.prorettype;
begin
  return array_remove(
    belay.describe_called(routine.proargdefaults::text, types)
    || belay.describe_casts(types)
    || belay.describe_notable((
      select array[
        aggtransfn, aggfinalfn, aggcombinefn, aggserialfn, aggdeserialfn, aggmtransfn, aggminvtransfn, aggmfinalfn
      ]::oid[]
      from pg_aggregate
      where aggfnoid = routine.oid
    )),
    routine.oid::int8);
end
$$;

create or replace function belay.describe_routines(routines oid[])
returns jsonb
language plpgsql stable as $$
begin
  if routines = '{}' then
    return '[]';
  end if;
  return to_jsonb(array(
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
        from pg_depend join pg_extension e on e.oid = refobjid
        where classid = 'pg_proc'::regclass and objid = p.oid and deptype = 'e'
      ),
      'aliasOf', case when p.oid >= 16384 and lanname = 'internal' and prokind <> 'a' then (
        select min(b.proname) from pg_proc b where b.oid < 16384 and b.prosrc = p.prosrc and b.provolatile = 'v'
      ) end,
      'source', prosrc,
      'atomic', case when p.oid >= 16384 and prosqlbody is not null then pg_get_function_sqlbody(p.oid) end,
      'parameters', array(
        select jsonb_build_object(
          'name', coalesce(name, ''),
          'type', format_type(type, null),
          'isOutput', coalesce(mode in ('o', 'b', 't'), false))
        from unnest(coalesce(proallargtypes, proargtypes::oid[]), proargnames, proargmodes) parameter(type, name, mode)
        where lanname = 'plpgsql'
      ),
      'returns', case
        when proretset then 'set'
        when prorettype = any('{trigger, event_trigger, void}'::regtype[]) then format_type(prorettype, null)
        else 'value'
      end,
      'settings', (
        select coalesce(jsonb_object_agg(lower(option_name), option_value), '{}') from pg_options_to_table(proconfig)
      ),
      'owned', pg_has_role(proowner, 'usage'),
      'definer', case when prosecdef then pg_get_userbyid(proowner) end,
      'uses', case when p.oid >= 16384 then belay.describe_uses(p) else '{}' end
    )
    from pg_proc p
    join pg_namespace n on n.oid = pronamespace
    join pg_language l on l.oid = prolang
    where p.oid = any(routines)
  ));
end
$$;

-- Everything that a name may run when it is used as a function, a field, an operator or the type of a cast.
create or replace function belay.describe_call(question jsonb, search_path name[])
returns jsonb
language plpgsql stable as $$
declare
  wanted   name := question ->> 'name';
  via      text := question ->> 'via';
  schemas  oid[] := belay.describe_schemas(question, search_path);
  routines oid[] := '{}';
  types    oid[] := '{}';
begin
  if via = 'operator' then
    routines := array(
      select oprcode from pg_operator where oprname = wanted and oid::int8 >= 16384 and oprnamespace = any(schemas));
    if routines <> '{}' then
      -- An extension can bring hundreds of operators in C, and those that are not volatile are trusted anyway.
      routines := array(
        select p.oid
        from pg_proc p join pg_language l on l.oid = prolang
        where p.oid = any(routines) and (provolatile = 'v' or lanname <> 'c'));
    end if;
  elsif via <> 'cast' then
    routines := array(
      select oid
      from pg_proc
      where proname = wanted and pronamespace = any(schemas) and (
        via = 'function'
        or pronargs >= 1 and pronargs - pronargdefaults <= 1 and (
          via = 'field' or (select typtype in ('c', 'p', 'd') from pg_type t where t.oid = proargtypes[0])))
    );
  end if;

  -- A type's name also works as a function.
  if via in ('cast', 'function') then
    types := array(
      select unnest(array[oid, typarray]) from pg_type where typname = wanted and typnamespace = any(schemas));
  end if;
  if types <> '{}' then
    routines := routines || (
      belay.describe_called(null, types)
      || belay.describe_notable(array(select castfunc from pg_cast where oid >= 16384 and casttarget = any(types)))
    )::oid[];
  end if;

  if routines = '{}' then
    return jsonb_build_object('exists', types <> '{}', 'routines', '[]'::jsonb);
  end if;

  return jsonb_build_object(
    'exists', true,
    'routines', belay.describe_routines(array(
      select oid
      from pg_proc
      where oid = any(routines) and (oid >= 16384 or provolatile = 'v' or proname like '%_to_xml%')
    ))
  );
end
$$;

-- How SQL that is built at run time could act outside its transaction: the role's rights, and the routines to look into.
-- One in a trusted language that runs as its caller has no means but the caller's, unless it calls one of the few
-- built-ins that everyone may. Where only names are unknown, what counts is the code that some table or view runs.
create or replace function belay.describe_means(question jsonb)
returns jsonb
language plpgsql stable set enable_seqscan = on as $$
declare
  quoted   boolean := question ? 'unknown';
  writes   boolean := question ->> 'unknown' is distinct from 'reads';
  -- SET ROLE reaches every role of which the login is a member.
  roles    oid[] := array(
    select oid from pg_roles where pg_has_role(coalesce(question ->> 'role', session_user), oid, 'member'));
  rights   text[] := array(
    select format('%s %s', case when rolsuper then 'has the rights of the superuser' else 'has the rights of' end, rolname)
    from pg_roles
    where oid = any(roles)
      and (rolsuper or rolreplication or rolname in ('pg_execute_server_program', 'pg_write_server_files', 'pg_create_subscription'))
    order by rolsuper desc, rolname);
  attached oid[] := array(
    select tgfoid from pg_trigger where writes and not tgisinternal union select evtfoid from pg_event_trigger where writes);
begin
  rights := rights || array(
    select format('may use the foreign server %s', srvname)
    from pg_foreign_server s
    where exists (select from pg_foreign_table where ftserver = s.oid)
      or exists (select from unnest(roles) role where has_server_privilege(role, s.oid, 'usage'))
    union all
    select format('may use the foreign-data wrapper %s', fdwname)
    from pg_foreign_data_wrapper w
    where exists (select from unnest(roles) role where has_foreign_data_wrapper_privilege(role, w.oid, 'usage')));
  if rights <> '{}' and not quoted then
    return jsonb_build_object('rights', rights, 'routines', '[]'::jsonb);
  end if;
  if question ->> 'unknown' = 'catalog-names' and belay.misleading_name() is not null then
    return jsonb_build_object('routines', '[]'::jsonb, 'rights',
      array[format('could put the name %I in its text, where it would be read as SQL', belay.misleading_name())]);
  end if;
  if quoted then
    attached := attached || belay.describe_called(concat(
      (select string_agg(ev_action::text, ' ') from pg_rewrite where ev_class >= 16384),
      (select string_agg(concat(polqual, polwithcheck), ' ') from pg_policy),
      (select string_agg(adbin::text, ' ') from pg_attrdef where writes),
      (select string_agg(conbin::text, ' ') from pg_constraint where writes and oid >= 16384)), '{}')::oid[];
  end if;
  return jsonb_build_object(
    'rights', array(select 'may reach a foreign table' where quoted and writes and exists (select from pg_foreign_table)),
    'routines', belay.describe_routines(array(
      select p.oid
      from pg_proc p join pg_language l on l.oid = prolang
      where pronamespace <> 'belay'::regnamespace and case
        when quoted then p.oid = any(attached)
        when p.oid < 16384 and proacl is null then false
        when lanname in ('c', 'internal') and provolatile <> 'v' then false
        when lanpltrusted and not (prosecdef and proowner <> all(roles))
          and prosrc !~* 'setval|pg_(terminate|cancel)_backend|pg_logical_emit_message' then false
        else p.oid = any(attached) or exists (select from unnest(roles) role where has_function_privilege(role, p.oid, 'execute'))
      end)));
end
$$;

-- A name that could end a statement or a quoted text, or call a function, if it were put into SQL without quotes.
create or replace function belay.misleading_name()
returns name
language sql stable set enable_seqscan = on as $$
  select name
  from (
    select relname from pg_class union all select conname from pg_constraint union all select attname from pg_attribute
    union all select tgname from pg_trigger union all select polname from pg_policy union all select nspname from pg_namespace
    union all select proname from pg_proc union all select typname from pg_type union all select rolname from pg_roles) names (name)
  where name ~ E'[;\'"()$\\\\]|--|/\\*|\\*/'
  limit 1
$$;
