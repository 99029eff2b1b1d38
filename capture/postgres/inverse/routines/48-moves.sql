-- Moves, which the inverse works from. A move removes the live row at `location`, whose text is `old_row`, or adds
-- `new_row`, or both. A `source` is SQL, with %s for a table's OID, that gives (id, location, old_row, new_row).

-- A table and an operation in one number: 1 is insert, 2 delete and 3 update.
create or replace function belay.kind_of_move(relation oid, has_old boolean, has_new boolean)
returns bigint
language sql immutable as $$
  select relation::bigint * 4 + has_old::integer * 2 + has_new::integer
$$;

create or replace function belay.table_of_kind(kind bigint)
returns oid
language sql immutable as $$
  select (kind / 4)::oid
$$;

create or replace function belay.kinds_on(relations oid[])
returns bigint[]
language plpgsql immutable as $$
begin
  return array(select relation::bigint * 4 + operation from unnest(relations) relation, generate_series(1, 3) operation);
end
$$;

create or replace function belay.kind_condition_sql(kind bigint)
returns text
language sql immutable as $$
  select ('{old_row is null and new_row is not null, old_row is not null and new_row is null,
    old_row is not null and new_row is not null}'::text[])[kind % 4]
$$;

-- The kinds of move that take back what belay.changes counted.
create or replace function belay.kinds_undoing(changes jsonb)
returns bigint[]
language plpgsql immutable as $$
begin
  return (
    select array_agg(distinct belay.kind_of_move("table", has_old, has_new))
    from jsonb_to_recordset(changes) c ("table" oid, inserted bigint, updated bigint, deleted bigint),
      lateral (values (inserted, true, false), (updated, true, true), (deleted, false, true)) op (total, has_old, has_new)
    where total > 0
  );
end
$$;

-- SQL for an aggregate over the live rows at the locations $1.
create or replace function belay.at_locations_sql(relation oid, aggregate text, type text)
returns text
language plpgsql stable as $$
begin
  return belay.with_rights_sql(array[relation],
    format('select %s from only %s where ctid = any ((select locations from (select $1 as locations) given)::tid[])', aggregate, relation::regclass),
    'result ' || type, '{select $1 as locations}', 'locations tid[]');
end
$$;

create or replace function belay.still_there(relation oid, locations tid[])
returns tid[]
language plpgsql stable as $$
declare
  found_locations tid[];
begin
  execute belay.at_locations_sql(relation, 'array_agg(ctid)', 'tid[]') into found_locations using locations;
  return found_locations;
end
$$;

-- A row that was written again has left its place. A place that is listed twice counts once, and so gives false.
create or replace function belay.all_still_there(relation oid, locations tid[])
returns boolean
language plpgsql stable set enable_seqscan = off set jit = off as $$
declare
  present bigint;
begin
  if locations is null then
    return true;
  end if;
  execute belay.at_locations_sql(relation, 'count(*)', 'bigint') into present using locations;
  return present = cardinality(locations);
end
$$;

create or replace function belay.moves_in(source text, relation oid)
returns table (location tid, old_row text, new_row text)
language plpgsql stable as $$
begin
  if source is not null then
    return query execute format('select location, old_row, new_row from (%s) m', format(source, relation));
  end if;
end
$$;

-- The moves that take back this transaction's own writes to one table, and then make the `planned` moves, if any.
-- Where no row was written twice, each image is a move. Otherwise rows are netted out as a multiset, which depends on
-- neither the order in which triggers fired nor a key. In a log, what triggers added or closed stays.
create or replace function belay.moves_left(relation oid, planned text, is_log boolean)
returns table (id bigint, location tid, old_row text, new_row text)
language plpgsql stable rows 100 set search_path = pg_catalog, pg_temp set enable_seqscan = off set jit = off as $$
begin
  if planned is null and not is_log then
    if (select not coalesce(bool_or(i.old_row is null) and bool_or(i.new_row is null), false)
          and belay.all_still_there(relation, array_agg(i.location) filter (where i.new_row is not null))
        from belay.streamed_images() i
        where i.table_oid = relation and (i.old_row is not null or i.new_row is not null))
    then
      return query
        select row_number() over (), i.location, i.new_row, i.old_row
        from belay.whole_images(relation) i
        where i.old_row is distinct from i.new_row;
      return;
    end if;
  end if;

  return query
    select
      row_number() over (),
      -- Among identical rows, any that is still there will do.
      case when net.added > 0 then (case when cardinality(locations) = net.added then locations
                                         else belay.still_there(relation, locations) end)[copy] end,
      case when net.added > 0 then net.row end,
      case when net.added < 0 then net.row end
    from (
      select side.row collate "C" as row, sum(side.sign) as added,
             array_agg(m.location) filter (where side.sign > 0) as locations
      from (
        select i.location, i.new_row, i.old_row from belay.whole_images(relation) i
        where not (is_log and i.nested and i.new_row is not null)
        union all
        select * from belay.moves_in(planned, relation)
      ) m (location, live, wanted), lateral (values (wanted, -1), (live, 1)) side (row, sign)
      where side.row is not null
      group by 1
    ) net,
    generate_series(1, abs(net.added)::integer) copy;
end
$$;

-- Those columns, and the generated ones that are computed from them.
create or replace function belay.with_generated(relation oid, names name[])
returns name[]
language plpgsql stable as $$
begin
  if names = '{}' then
    return names;
  end if;
  return names || array(
    select g.attname
    from belay.columns(relation) g
    join pg_attrdef on adrelid = relation and adnum = g.attnum
    where g.attgenerated <> '' and exists (
      select from belay.columns(relation) c, belay.oids_in(adbin::text, 'varattno') number
      where c.attname = any (names) and c.attnum = number::integer));
end
$$;

-- The columns that a row is put back by. UPDATE cannot set one that is always an identity.
create or replace function belay.written_columns(relation oid, is_update boolean)
returns setof pg_attribute
language sql stable as $$
  select * from belay.columns(relation) where attgenerated = '' and not (is_update and attidentity = 'a')
$$;

-- SQL for whether UPDATE can turn one row into the other, so that nothing cascades from it. Null if it never can.
create or replace function belay.same_row_sql(relation oid, a text, b text)
returns text
language plpgsql stable as $$
begin
  return (
    select belay.same_key_sql(relation, a, b)
      || coalesce((select string_agg(format(' and %2$s.%1$I = %3$s.%1$I', attname, a, b), '')
                   from belay.columns(relation) where attidentity = 'a'), '')
    where exists (select from belay.written_columns(relation, true)));
end
$$;

-- SQL for whether two rows hold the very same bytes, but for the `ignored` and the generated columns. It prints nothing,
-- so it is quick, and no setting matters.
create or replace function belay.same_values_sql(relation oid, a text, b text, ignored name[])
returns text
language plpgsql stable as $$
begin
  return (
    select format('record_image_eq(row(%s), row(%s))',
      string_agg(format('%s.%I', a, attname), ', ' order by attnum), string_agg(format('%s.%I', b, attname), ', ' order by attnum))
    from belay.written_columns(relation, false)
    where attname <> all (ignored));
end
$$;

-- SQL for one table's moves as (location, old_row, new_row, r, was), where `r` is the new row, parsed, and `was` the old one
-- of an update. If `in_place`, a row that goes and one that comes with the same key make one update, which is left out
-- if only its `loose` columns differ.
create or replace function belay.paired_sql(relation oid, source text, in_place boolean, loose name[])
returns text
language plpgsql stable as $$
declare
  same_row text := case when in_place then belay.same_row_sql(relation, '(gone.r)', '(back.r)') end;
  differs text := case when loose <> '{}' and same_row is not null
    then 'not ' || belay.same_values_sql(relation, '(gone.r)', '(back.r)', loose)
    else 'gone.old_row <> back.new_row' end;
begin
  -- Most moves keep their key, and need no join to find their other half.
  return format($sql$
    with parsed as materialized (
      select gone.location, gone.old_row, back.new_row, back.r, gone.r as was,
        gone.old_row is not null and back.new_row is not null and (%4$s) is true as whole, %5$s as differs
      from (select location, old_row, new_row, case when new_row is not null then %3$s end as gone_row, new_row::%1$s as back_row
            from (%2$s) source offset 0) cast_rows,
        lateral (select location, old_row, gone_row as r) gone, lateral (select new_row, back_row as r) back)
    select location, old_row, new_row, r, was from parsed where whole and differs
    union all
    select gone.location, gone.old_row, back.new_row, back.r, gone.r
    from (select location, old_row, %3$s as r from parsed where not whole and old_row is not null offset 0) gone
    full join (select new_row, r from parsed where not whole and new_row is not null) back on %4$s
    where gone.old_row is null or back.new_row is null or %5$s
    $sql$,
    relation::regclass, format(source, relation),
    case when same_row is null then 'null' else format('old_row::%s', relation::regclass) end,
    coalesce(same_row, 'false'), differs);
end
$$;

-- The same for moves that are expected to be updates that keep their keys. The inverse does not find the row of any other.
create or replace function belay.updates_sql(relation oid, source text, loose name[])
returns text
language sql stable as $$
  select format('select * from (select location, old_row, new_row, new_row::%s as r, old_row::%1$s as was from (%s) source offset 0) m where not %s',
    relation::regclass, format(source, relation), belay.same_values_sql(relation, '(was)', '(r)', loose))
$$;
