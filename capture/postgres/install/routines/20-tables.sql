-- What the other routines need to know about a user's table. Those that every commit calls are in PL/pgSQL, which
-- keeps its plans, where a SQL function that cannot be inlined is planned again for each statement that calls it.

create or replace function belay.columns(relation oid)
returns setof pg_attribute
language sql stable as $$
  select * from pg_attribute where attrelid = relation and attnum > 0 and not attisdropped
$$;

create or replace function belay.lossy_column(relation oid)
returns name
language plpgsql stable as $$
begin
  return (select attname from belay.columns(relation) where belay.xml_in(atttypid) = 'lossy' limit 1);
end
$$;

create or replace function belay.pinned_text(whole_row record)
returns text
language plpgsql stable set search_path = pg_catalog, pg_temp set TimeZone = 'UTC' as $$
begin
  return textin(record_out(whole_row));
end
$$;

-- The row `alias`, as its image would have it: a trigger is given no value for a virtual column.
-- The `borrowed` columns are taken from the row `other`.
create or replace function belay.row_sql(relation oid, alias text, borrowed name[] default '{}', other text default null)
returns text
language plpgsql stable as $$
begin
  return (
    select format('row(%s)', string_agg(format(
      case when attgenerated = 'v' then 'null::text' when belay.xml_in(atttypid) = 'exact' then 'belay.text_of(%s.%I)' else '%s.%I' end,
      case when attname = any (borrowed) then other else alias end, attname), ', ' order by attnum))
    from belay.columns(relation)
  );
end
$$;

create or replace function belay.row_text_sql(relation oid, alias text, borrowed name[] default '{}', other text default null)
returns text
language plpgsql stable as $$
begin
  return format(case when exists (select from belay.columns(relation) where belay.prints_by_path(atttypid))
    then 'belay.pinned_text(%s)' else 'textin(record_out(%s))' end, belay.row_sql(relation, alias, borrowed, other));
end
$$;

-- An operator spelled so that the search path does not matter.
create or replace function belay.operator_sql(operator_oid oid)
returns text
language plpgsql stable as $$
begin
  return (select format('operator(%s.%s)', oprnamespace::regnamespace, oprname) from pg_operator where oid = operator_oid);
end
$$;

create or replace function belay.equality_sql(operator_class oid)
returns text
language plpgsql stable set enable_seqscan = off set jit = off as $$
begin
  return (
    select belay.operator_sql(amopopr)
    from pg_opclass c
    join pg_amop on amopfamily = opcfamily and amoplefttype = opcintype and amoprighttype = opcintype
    where c.oid = operator_class and amopstrategy = 3
  );
end
$$;

-- The primary key, or else a unique index that names every row just as well.
create or replace function belay.key_index(relation oid)
returns oid
language plpgsql stable set enable_seqscan = off set jit = off as $$
begin
  return (
    select indexrelid
    from pg_index
    where indrelid = relation and indisunique and indisvalid and indpred is null and indexprs is null
      and not exists (
        select from belay.columns(relation)
        where attnum = any ((indkey::int2[])[0:indnkeyatts - 1]) and (not attnotnull or attgenerated = 'v'))
      and not exists (select from pg_constraint where conindid = indexrelid and conrelid = relation and indisexclusion)
    order by indisprimary desc, indexrelid
    limit 1
  );
end
$$;

create or replace function belay.key_columns(relation oid)
returns table (name name, equals text)
language plpgsql stable rows 2 as $$
declare
  key_index oid := belay.key_index(relation);
begin
  return query
    select attname, belay.equality_sql(indclass[n])
    from pg_index
    cross join generate_series(0, indnkeyatts - 1) n
    join pg_attribute on attrelid = relation and attnum = indkey[n]
    where indexrelid = key_index
    order by n;
end
$$;

-- `a` and `b` are SQL for two rows of the table. Null when it has no key.
create or replace function belay.same_key_sql(relation oid, a text, b text)
returns text
language plpgsql stable as $$
begin
  return (select string_agg(format('%s.%I %s %s.%I', a, name, equals, b, name), ' and ') from belay.key_columns(relation));
end
$$;

-- The table's identity is its capture trigger's argument.
create or replace function belay.identity_in(trigger_arguments bytea)
returns bigint
language sql immutable as $$
  select substring(encode(trigger_arguments, 'escape') from '^[0-9]{1,18}')::bigint
$$;

create or replace function belay.identity_of(relation oid)
returns bigint
language plpgsql stable set enable_seqscan = off set jit = off as $$
begin
  return (select belay.identity_in(tgargs) from pg_trigger where tgrelid = relation and tgname = 'belay_capture');
end
$$;

create or replace function belay.column_list(relation oid)
returns jsonb
language plpgsql stable as $$
begin
  return (
    select coalesce(jsonb_agg(
      jsonb_strip_nulls(jsonb_build_object(
        'number', attnum, 'name', attname, 'type', format_type(atttypid, atttypmod), 'generated', attgenerated <> '',
        'labels', case when atttypid >= 16384 then belay.enum_labels(atttypid) end,
        'attributes', case when atttypid >= 16384 then belay.attributes_within(atttypid) end,
        'xml', belay.xml_in(atttypid), 'version', xmin::text))
      order by attnum), '[]')
    from pg_attribute
    where attrelid = relation and attnum > 0 and not attisdropped
  );
end
$$;

-- Null when the table is gone or was never armed.
create or replace function belay.save_layout(relation oid, lineage text)
returns uuid
language plpgsql as $$
declare
  current belay.layout;
begin
  select null, belay.identity_of(c.oid), lineage, c.oid, n.nspname, c.relname, belay.column_list(c.oid), c.relfilenode
  into current
  from pg_class c
  join pg_namespace n on n.oid = c.relnamespace
  where c.oid = relation;
  if current.relation is null then
    return null;
  end if;

  current.id := md5(current::text);
  if not exists (select from belay.layout where id = current.id) then
    insert into belay.layout select current.*;
  end if;
  return current.id;
end
$$;

create or replace function belay.ancestors(relation oid)
returns setof oid
language plpgsql stable rows 1 as $$
begin
  return query
    with recursive parent (oid) as (
      select inhparent from pg_inherits where inhrelid = relation
      union
      select inhparent from pg_inherits join parent on inhrelid = parent.oid)
    select oid from parent;
end
$$;

-- All that a query of the table without ONLY reads.
create or replace function belay.with_descendants(relation oid)
returns oid[]
language plpgsql stable as $$
begin
  return array(
    with recursive below (oid) as (select relation union select inhrelid from pg_inherits join below on inhparent = below.oid)
    select oid from below);
end
$$;

-- Partition and inheritance parents, which a policy's table names also match.
create or replace function belay.parents(relation oid)
returns jsonb
language plpgsql stable as $$
begin
  if not exists (select from pg_inherits where inhrelid = relation) then
    return '[]';
  end if;
  return (
    select jsonb_agg(jsonb_build_object('schema', nspname, 'name', relname))
    from belay.ancestors(relation) parent (oid)
    join pg_class c using (oid)
    join pg_namespace n on n.oid = c.relnamespace
  );
end
$$;

-- Cheaper than `belay.is_armed`, for where a proof will ask that later.
create or replace function belay.seems_armed(relation oid)
returns boolean
language plpgsql stable set enable_seqscan = off set jit = off as $$
begin
  return exists (select from pg_trigger where tgrelid = relation and tgname = 'belay_capture' and tgenabled = 'A');
end
$$;

create or replace function belay.has_relatives(relation oid)
returns boolean
language plpgsql stable as $$
begin
  return exists (select from pg_inherits where inhrelid = relation) or exists (select from pg_inherits where inhparent = relation);
end
$$;

-- Whether an addition to this table stays within it, and columns of these types rewrite no row.
create or replace function belay.takes_additions(relation oid, column_types name[])
returns boolean
language plpgsql stable set enable_seqscan = off set jit = off as $$
begin
  return exists (select from pg_class where oid = relation and relkind = 'r' and relpersistence <> 't' and pg_has_role(session_user, relowner, 'usage'))
    and not belay.has_relatives(relation)
    and not exists (select from pg_type where typname = any (column_types) and typtype = 'd');
end
$$;
