-- The subjects of schema changes, and what dropping them would take along.

-- The addresses, in pg_depend's terms, of the objects that a question may mean.
create or replace function belay.describe_addresses(question jsonb, search_path name[])
returns table (class oid, id oid)
language plpgsql as $$
declare
  type      text := question ->> 'type';
  wanted    text := question ->> 'name';
  signature text[] := array(select jsonb_array_elements_text(question -> 'signature'));
  schemas   oid[] := array_remove(belay.describe_schemas(question, search_path), 0::oid);
  names     text[] := array[wanted];
  path      text;
  paths     text[] := array[array_to_string(schemas::regnamespace[], ',')];
begin
  if question ->> 'intent' = 'create' then
    return;
  elsif type in ('table', 'foreign table', 'view', 'materialized view', 'sequence', 'index') then
    return query select 'pg_class'::regclass::oid, unnest(belay.describe_matches(question, search_path));
  elsif type in ('type', 'domain') then
    return query
      select 'pg_type'::regclass::oid, oid from pg_type where typname = wanted::name and typnamespace = any(schemas);
  elsif type in ('function', 'procedure', 'routine', 'aggregate')
    and (type = 'aggregate' or not question ? 'signature') then
    return query
      select 'pg_proc'::regclass::oid, oid from pg_proc where proname = wanted::name and pronamespace = any(schemas);
  elsif type in ('role', 'everything owned by') then
    return query
      select 'pg_authid'::regclass::oid, oid
      from pg_roles
      where rolname = case wanted
        when 'CURRENT_USER' then current_user
        when 'CURRENT_ROLE' then current_user
        when 'SESSION_USER' then session_user
        else wanted::name
      end;
  elsif type <> 'foreign tables' then
    if question ? 'schema' then names := array[question ->> 'schema', wanted]; end if;
    if type in ('operator class', 'operator family') then names := signature || names; end if;
    -- The types in a signature are found on the agent's path, wherever the object itself is.
    if question ? 'schema' then
      paths := array[array_to_string(array(select quote_ident(unnest(search_path))), ',')];
    elsif question ? 'path' then
      paths := array(select schema::regnamespace || ',' || paths[1] from unnest(schemas) schema);
    end if;
    foreach path in array paths loop
      return query select * from belay.describe_address(type, names, signature, path);
    end loop;
  end if;
end
$$;

-- While the agent's path is in force, nothing here may be left for it to resolve.
create or replace function belay.describe_address(type text, names text[], signature text[], path text)
returns table (class oid, id oid)
language plpgsql
set search_path = pg_catalog, pg_temp as $$
declare
  types text[] := case type when 'routine' then '{function, procedure}' else array[type] end;
begin
  foreach type in array types loop
    begin
      perform pg_catalog.set_config('search_path', path, true);
      return query select classid, objid from pg_catalog.pg_get_object_address(type, names, signature);
    exception when undefined_object or undefined_function or undefined_table or invalid_schema_name
      or invalid_catalog_name or wrong_object_type then
      continue;
    end;
  end loop;
end
$$;

-- The address of a column, constraint, trigger, policy, rule, index or label of an object, or of a materialized view that has rows.
create or replace function belay.describe_member(owner oid, member jsonb)
returns table (class oid, id oid, part integer)
language plpgsql stable as $$
declare
  wanted name := member ->> 'name';
begin
  case member ->> 'type'
  when 'column' then
    return query
      select 'pg_class'::regclass::oid, attrelid, attnum::integer from pg_attribute
      where attrelid = coalesce((select typrelid from pg_type where oid = owner), owner) and attname = wanted;
  when 'constraint' then
    return query
      select tableoid, oid, 0 from pg_constraint where conrelid = owner and conname = wanted
      union all select tableoid, oid, 0 from pg_constraint where contypid = owner and conname = wanted;
  when 'trigger' then return query select tableoid, oid, 0 from pg_trigger where tgrelid = owner and tgname = wanted;
  when 'policy' then return query select tableoid, oid, 0 from pg_policy where polrelid = owner and polname = wanted;
  when 'rule' then return query select tableoid, oid, 0 from pg_rewrite where ev_class = owner and rulename = wanted;
  when 'label' then return query select tableoid, oid, 0 from pg_enum where enumtypid = owner and enumlabel = wanted;
  when 'contents' then return query select tableoid, oid, 0 from pg_class where oid = owner and relispopulated;
  when 'clustered index' then
    return query
      select 'pg_class'::regclass::oid, indexrelid, 0 from pg_index
      where indrelid = owner and indisclustered and (select relname = wanted from pg_class where oid = indexrelid);
  when 'index' then
    return query
      select tableoid, oid, 0 from pg_class where relname = wanted and relnamespace = (select relnamespace from pg_class where oid = owner);
  else
    return;
  end case;
end
$$;

create or replace function belay.describe_object(question jsonb, search_path name[])
returns jsonb
language plpgsql as $$
declare
  object        record;
  member        record;
  objects       jsonb := '[]';
  roots         jsonb := '[]';
  is_owner      boolean := question ->> 'type' = 'everything owned by';
  touches_belay boolean := false;
  drops_belay   boolean := false;
  losses        jsonb := '[]';
  policies      jsonb := '[]';
begin
  for object in
    select distinct class, id, (select nspname from pg_namespace where oid = to_regnamespace(schema)) as schema
    from belay.describe_addresses(question, search_path), pg_identify_object(class, id, 0)
  loop
    if question ? 'member' then
      select * into member from belay.describe_member(object.id, question -> 'member');
    else
      select object.class, object.id, 0 as part into member;
    end if;
    objects := objects || jsonb_build_object(
      'schema', case when object.schema ~ '^pg_temp_' then 'pg_temp' else object.schema end,
      'temporary', coalesce(object.schema ~ '^pg_temp_', false),
      'table', case when object.class = 'pg_class'::regclass then belay.describe_table(object.id) end,
      'hasMember', member.id is not null);

    if is_owner then
      touches_belay := touches_belay or belay.describe_owns_belay(object.id);
      roots := roots || to_jsonb(array(
        select jsonb_build_object('class', classid, 'id', objid, 'part', 0)
        from pg_shdepend
        where refclassid = object.class and refobjid = object.id and deptype = 'o'
          and dbid = (select oid from pg_database where datname = current_database())));
    elsif member.id is not null then
      roots := roots || to_jsonb(member);
    end if;
  end loop;

  if question ? 'intent' and roots <> '[]' then
    select * into losses, policies, drops_belay from belay.describe_drop(roots, question ->> 'intent' = 'cascade');
  end if;
  return jsonb_build_object(
    'found', objects,
    'homes', belay.describe_homes(question, search_path),
    'losses', losses,
    'policies', policies,
    'reachesBelay', drops_belay or touches_belay);
end
$$;

-- The schemas in which a new object of this name might be created.
create or replace function belay.describe_homes(question jsonb, search_path name[])
returns text[]
language plpgsql stable as $$
begin
  if question ? 'schema' then return array[question ->> 'schema']; end if;
  if question ->> 'type' = any('{schema, extension, role, database, tablespace, subscription, publication, language,
    server, transform, cast, "event trigger", "access method", "foreign-data wrapper", "user mapping"}') then
    return '{}';
  end if;
  return array(
    select nspname
    from unnest(belay.describe_schemas(question, search_path)) with ordinality listed(schema, place)
    join pg_namespace on oid = schema
    where nspname !~ '^pg_' and not (nspname = 'belay' and coalesce(question -> 'path' ? '*', false))
    group by nspname
    order by min(place)
    limit case when not question ? 'path' then 1 end
  );
end
$$;
