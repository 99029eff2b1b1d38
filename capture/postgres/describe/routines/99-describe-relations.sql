-- Tables and views, with the code that reading or writing them runs.

create or replace function belay.describe_table(relation oid)
returns jsonb
language plpgsql stable as $$
begin
  return (
    select jsonb_build_object(
      'oid', c.oid::int8,
      'schema', case when relpersistence = 't' then 'pg_temp' else nspname end,
      'name', relname,
      'kind', relkind,
      'temporary', relpersistence = 't',
      'parents', belay.parents(relation)
    )
    from pg_class c join pg_namespace n on n.oid = relnamespace
    where c.oid = relation
  );
end
$$;

create or replace function belay.describe_columns(relation oid, numbers int2[])
returns name[]
language plpgsql stable as $$
begin
  return array(select attname from pg_attribute where attrelid = relation and attnum = any(numbers));
end
$$;

-- pg_constraint has no index on the referenced table, but each foreign key has triggers on it.
create or replace function belay.describe_references(relation oid)
returns setof pg_constraint
language plpgsql stable rows 3 as $$
begin
  return query
    select *
    from pg_constraint
    where oid = any(array(select tgconstraint from pg_trigger where tgrelid = relation and tgisinternal))
      and contype = 'f' and confrelid = relation;
end
$$;

create or replace function belay.describe_triggers(relation oid)
returns jsonb[]
language plpgsql stable as $$
begin
  return array(
    select jsonb_build_object(
      'routine', tgfoid::int8,
      'events', array(
        select event
        from (values ('insert', 4), ('delete', 8), ('update', 16), ('truncate', 32)) events(event, flag)
        where tgtype & flag <> 0
      ),
      'timing', case when tgtype & 2 <> 0 then 'before' when tgtype & 64 <> 0 then 'instead' else 'after' end,
      'forEachRow', tgtype & 1 <> 0,
      'arguments', array(
        select convert_from(decode(argument, 'escape'), getdatabaseencoding())
        from unnest((string_to_array(encode(tgargs, 'escape'), chr(92) || '000'))[:tgnargs]) argument
      ),
      'condition', belay.describe_called(tgqual::text, '{}')
    )
    from pg_trigger
    where tgrelid = relation and not tgisinternal and tgenabled <> 'D' and not belay.describe_is_own(tgfoid)
  );
end
$$;

create or replace function belay.describe_writing(relation oid, column_types oid[])
returns jsonb
language plpgsql stable as $$
declare
  defaults text := (select string_agg(adbin::text, ' ') from pg_attrdef where adrelid = relation);
  checks   text := concat_ws(' ',
    (select string_agg(conbin::text, ' ') from pg_constraint where conrelid = relation),
    (select string_agg(concat(indexprs, indpred), ' ') from pg_index where indrelid = relation),
    (select partexprs from pg_partitioned_table where partrelid = relation),
    (select string_agg(adbin::text, ' ')
     from pg_attrdef join pg_attribute on attrelid = adrelid and attnum = adnum
     where adrelid = relation and attgenerated <> ''));
begin
  return jsonb_build_object(
    'armed', belay.seems_armed(relation),
    'children', array(select inhrelid::int8 from pg_inherits where inhparent = relation),
    'triggers', belay.describe_triggers(relation),
    'defaults', belay.describe_called(defaults, '{}'),
    'checks', belay.describe_called(checks, column_types),
    'rules', array(
      select jsonb_build_object(
        'event', case ev_type when '2' then 'update' when '3' then 'insert' else 'delete' end,
        'replaces', is_instead and ev_qual::text = '<>'
          and (ev_enabled = 'A' or ev_enabled = 'O' and current_setting('session_replication_role') <> 'replica'),
        'definition', pg_get_ruledef(oid)
      )
      from pg_rewrite
      where ev_class = relation and ev_type <> '1' and ev_enabled <> 'D'
    ),
    'referencedBy', array(
      select jsonb_build_object(
        'relation', conrelid::int8,
        'keys', belay.describe_columns(confrelid, confkey),
        'columns', belay.describe_columns(conrelid, conkey),
        'onUpdate', confupdtype,
        'onDelete', confdeltype
      )
      from belay.describe_references(relation)
    )
  );
end
$$;

create or replace function belay.describe_policies(relation oid)
returns jsonb[]
language plpgsql stable as $$
begin
  return array(
    select jsonb_build_object('command', polcmd, 'expression', pg_get_expr(expression, relation))
    from pg_policy, lateral (values (polqual), (polwithcheck)) expressions(expression)
    where polrelid = relation and expression is not null
  );
end
$$;

create or replace function belay.describe_relation(relation oid, use text)
returns jsonb
language plpgsql stable as $$
declare
  class        pg_class;
  column_types oid[];
  -- The views that come with Postgres, whose OIDs are below 16384, are harmless to read.
  is_followed  boolean := relation >= 16384;
begin
  if use = 'name' then
    return belay.describe_table(relation) || '{"query": null, "policiesApply": false, "policies": [], "casts": []}';
  end if;
  select * into class from pg_class where oid = relation;
  column_types := array(select distinct atttypid from pg_attribute where attrelid = relation and attnum > 0);
  return belay.describe_table(relation) || jsonb_build_object(
    'query', case when is_followed and (class.relkind = 'v' or use = 'refresh') then pg_get_viewdef(relation) end,
    'policiesApply', class.relrowsecurity and row_security_active(relation),
    'policies', case when is_followed and class.relrowsecurity then belay.describe_policies(relation) else '{}' end,
    'casts', case when is_followed then belay.describe_casts(column_types || class.reltype) else '{}' end
  ) || case
    when use in ('read', 'refresh') then '{}'
    else jsonb_build_object('writing', belay.describe_writing(relation, column_types))
  end;
end
$$;

-- What a name means, and for a write all the tables that it can spread to by inheritance and foreign keys.
create or replace function belay.describe_family(question jsonb, search_path name[])
returns jsonb
language plpgsql stable as $$
declare
  use       text := question ->> 'use';
  matches   oid[] := belay.describe_matches(question, search_path);
  family    oid[] := matches;
  relations jsonb := '{}';
  routines  jsonb := '{}';
begin
  if use not in ('read', 'refresh', 'name') then
    family := array(
      with recursive spread(relation) as (
        select unnest(matches)
        union
        select next
        from spread, lateral (
          select inhrelid from pg_inherits where inhparent = relation
          union all
          select conrelid
          from belay.describe_references(relation)
          where use = 'truncate'
             or use in ('update', 'delete') and confupdtype not in ('a', 'r')
             or use = 'delete' and confdeltype not in ('a', 'r')
        ) spreading(next)
      )
      select relation from spread);
  end if;
  select coalesce(jsonb_object_agg(relation::text, belay.describe_relation(relation, use)), '{}')
  into relations
  from unnest(family) relation;

  if relations @? '$.* ? (exists(@.casts[*]) || exists(@.writing))' then
    select coalesce(jsonb_object_agg(routine ->> 'oid', routine), '{}')
    into routines
    from jsonb_array_elements(belay.describe_routines(array(
      select jsonb_path_query(relations, path)::int8::oid
      from unnest(array[
        '$.*.casts[*]', '$.*.writing.triggers[*].routine', '$.*.writing.defaults[*]', '$.*.writing.checks[*]'
      ]::jsonpath[]) path
    ))) routine;
  end if;
  return jsonb_build_object('matches', matches::int8[], 'relations', relations, 'routines', routines);
end
$$;
