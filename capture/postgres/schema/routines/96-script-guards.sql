-- Stored inverses call these by name. SQLSTATE BL001 means that someone else's work is in the way.

create or replace function belay.in_the_way(reason text)
returns void
language plpgsql as $$
begin
  raise sqlstate 'BL001' using message = reason;
end
$$;

-- A value that someone stored under the new type must survive the way back to the old one.
create or replace function belay.expect_fit(relation regclass, name text, old_type text, new_type text)
returns void
language plpgsql set row_security = off set search_path = pg_catalog, pg_temp as $$
declare
  reads_otherwise text := format(
    'select from (select belay.text_of(%1$I) as now, belay.text_of(%1$I)::%3$s as back from %2$s offset 0) v
     where belay.text_of(back) <> now', name, relation, old_type);
  types oid[] := array[old_type::regtype, to_regtype(new_type)];
  spoiled boolean;
begin
  begin
    execute belay.with_rights_sql(array[relation],
      format('select exists (%s and belay.text_of(back::%s) <> now)', reads_otherwise, new_type), 'spoiled boolean', types => types)
    into spoiled;
  exception when cannot_coerce or data_exception then
    execute belay.with_rights_sql(array[relation], format('select exists (%s)', reads_otherwise), 'spoiled boolean', types => types)
    into spoiled;
  end;
  if spoiled and belay.note('overwrite') is null then
    perform belay.in_the_way(format('%s.%I now holds a value that %s cannot', relation, name, old_type));
  end if;
end
$$;

create or replace function belay.expect_rows(relation regclass, names text[], digest text)
returns void
language sql as $$
  select belay.in_the_way(format('%s holds rows that the run did not leave there', relation))
  where belay.rows_digest(relation, names) <> digest
$$;

-- A new column may hold only its filler, or the values that the statement gave it, which are in `slot` of the after-set.
create or replace function belay.expect_unwritten(relation regclass, name text, filler text, source jsonb, slot integer)
returns void
language plpgsql set row_security = off set search_path = pg_catalog, pg_temp as $$
declare
  written boolean;
begin
  execute belay.with_saved_sql(relation, source, format(
      'select exists (select belay.text_of(t.%2$I) from only %1$s t where belay.text_of(t.%2$I) is distinct from %3$L %4$s)', relation, name, filler,
      case when slot is not null then format('except all select cells[%s] from (%s) saved', slot, belay.saved_sql(source, 'after')) end),
    'written boolean')
  into written;
  if written then
    perform belay.in_the_way(format('others have written to %s.%I', relation, name));
  end if;
end
$$;

-- Partitions and children that came after the statement have its columns too, and none of their values are its own.
create or replace function belay.expect_unwritten_below(relation regclass, name text, filler text, known text[])
returns void
language sql set search_path = pg_catalog, pg_temp as $$
  with recursive below (oid) as (
    select inhrelid from pg_inherits where inhparent = relation
    union
    select inhrelid from pg_inherits join below on inhparent = below.oid
  )
  select belay.expect_unwritten(oid, name, filler, null, null) from below where oid::regclass::text <> all (known)
$$;

-- A column that is to be generated again may hold only what its expression gives.
create or replace function belay.expect_computed(relation regclass, name text, expression text)
returns void
language sql set search_path = pg_catalog, pg_temp as $$
  select belay.in_the_way(format('%s.%I holds values that its former expression does not give', member::regclass, name))
  from unnest(belay.with_descendants(relation)) member
  where belay.note('overwrite') is null and belay.finds_row(member, format(
    'belay.text_of(t.%I) is distinct from belay.text_of((%s)::%s)', name, expression, belay.column_type(relation, name)), false)
$$;
