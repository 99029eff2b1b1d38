-- Saving the values that a schema change destroys. They never leave the server.
-- A `source` names a saved set: {"tx", "step", "table"}.

create or replace function belay.text_of(value anyelement)
returns text
language sql stable as $$
  -- format, because a user's cast can take over ::text; num_nulls, because a row of nulls IS NULL.
  select case when num_nulls(value) = 0 then format('%s', value) end
$$;

-- As they are stored, since printing them would drop their declarations.
create or replace function belay.text_of(value xml)
returns text
language sql stable as $$
  select value::text
$$;

create or replace function belay.text_of(value xml[])
returns text
language sql stable as $$
  select textin(array_out(value::text[]))
$$;

create or replace function belay.cells_sql(alias text, names text[])
returns text
language sql immutable as $$
  select format('array[%s]::text[]', string_agg(format('belay.text_of(%I.%I)', alias, name), ', ' order by n))
  from unnest(names) with ordinality c (name, n)
$$;

create or replace function belay.hash_sql(alias text, names text[])
returns text
language sql immutable as $$
  select format('hashtextextended(%s::text, 0)', belay.cells_sql(alias, names))
$$;

create or replace function belay.saved_sql(source jsonb, phase text)
returns text
language sql immutable as $$
  select format('select position, cells from belay.saved_row where tx = %s and step = %s and table_oid = %s and phase = %L',
    (source ->> 'tx')::bigint, (source ->> 'step')::integer, (source ->> 'table')::oid, phase)
$$;

-- A statement about a table and its saved sets, with the rights that the table's code may have.
create or replace function belay.with_saved_sql(
  relation oid, source jsonb, statement text, columns text, writes boolean default false, types oid[] default '{}')
returns text
language sql stable as $$
  select belay.with_rights_sql(array[relation], statement, columns,
    case when source is null then '{}' else array[belay.saved_sql(source, 'before'), belay.saved_sql(source, 'after')] end,
    'position bigint, cells text[]', writes, types)
$$;

create or replace function belay.rows_digest(relation regclass, names text[])
returns text
language plpgsql set row_security = off set search_path = pg_catalog, pg_temp as $$
declare
  digest text;
begin
  execute belay.with_rights_sql(array[relation],
    format($sql$select count(*) || ':' || coalesce(sum(%s), 0) from only %s t$sql$, belay.hash_sql('t', names), relation), 'digest text')
  into digest;
  return digest;
end
$$;

-- `hashed` adds one last cell, a hash of those columns.
-- Rows are numbered in an order that the statement does not change: by the columns that it leaves alone, and then as
-- they lie on disk, which a rewrite keeps.
create or replace function belay.save_rows(source jsonb, phase text, names text[], ordered_by text[], hashed text[])
returns bigint
language plpgsql set row_security = off as $$
declare
  relation regclass := (source ->> 'table')::oid;
  bytes bigint;
begin
  execute format($sql$
    with saved as (
      insert into belay.saved_row
      select $1, $2, $3, $4, * from (%s) numbered
      returning pg_column_size(cells) as size)
    select coalesce(sum(size), 0) from saved
    $sql$,
    belay.with_rights_sql(array[relation],
      format('select row_number() over (%s), %s from only %s t',
        case when ordered_by is not null then format('order by %s, t.ctid', belay.hash_sql('t', ordered_by)) end,
        concat(belay.cells_sql('t', names), case when hashed <> '{}' then format(' || %s::text', belay.hash_sql('t', hashed)) end),
        relation),
      'position bigint, cells text[]'))
  into bytes
  using (source ->> 'tx')::bigint, (source ->> 'step')::integer, (source ->> 'table')::oid, phase;
  return bytes;
end
$$;

create or replace function belay.value_changed(source jsonb, before_slot integer, after_slot integer)
returns boolean
language plpgsql as $$
declare
  changed boolean;
begin
  execute format('select exists (select from (%s) b join (%s) a using (position) where b.cells[$1] is distinct from a.cells[$2])',
    belay.saved_sql(source, 'before'), belay.saved_sql(source, 'after'))
  into changed using before_slot, after_slot;
  return changed;
end
$$;

-- Whether a change of type did more than cast, as by `using price * 100`. Then no one knows how to convert a new value back.
create or replace function belay.value_reinterpreted(source jsonb, before_slot integer, after_slot integer, old_type text, new_type text)
returns boolean
language plpgsql as $$
declare
  reinterpreted boolean;
begin
  execute belay.with_saved_sql((source ->> 'table')::oid, source, format(
      'select exists (select from (%s) b join (%s) a using (position) where belay.text_of(b.cells[%s]::%s::%s) is distinct from a.cells[%s])',
      belay.saved_sql(source, 'before'), belay.saved_sql(source, 'after'), before_slot, old_type, new_type, after_slot),
    'reinterpreted boolean', types => array[old_type::regtype, new_type::regtype])
  into reinterpreted;
  return reinterpreted;
exception when cannot_coerce or data_exception or integrity_constraint_violation then
  return true;
end
$$;
