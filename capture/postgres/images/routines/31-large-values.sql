-- An update's image leaves out the large values that did not change, and names each by its digest. Whatever needs whole rows
-- gets them from belay.filled_images. To the rest, such a value is a null that stayed null.

-- A value is large if it takes more bytes than this, both as it is stored and as text.
create or replace function belay.large_bytes()
returns integer
language sql immutable as $$
  select 8192
$$;

create or replace function belay.value_digest(value text)
returns text
language sql stable as $$
  select encode(sha256(convert_to(value, getdatabaseencoding())), 'base64')
$$;

-- The image stays whole where an undo could not find the value again: without a key, under a new key, or behind row security.
create or replace function belay.save_large_update(relation oid, location tid, old_writer xid, was anyelement, became anyelement)
returns tid
language plpgsql as $$
declare
  key name[] := array(select name from belay.key_columns(relation));
  statement text;
  image record;
begin
  select format($sql$
      select textin(record_out(row(%s))) as old_row, textin(record_out(row(%s))) as new_row, array[%s] as omitted, %s as bytes
      from (select %s offset 0) unchanged
      where record_image_eq(row(%s), row(%s))$sql$,
    string_agg(format(cell, '$1', attname, attnum), ', ' order by attnum),
    string_agg(format(cell, '$2', attname, attnum), ', ' order by attnum),
    string_agg(case when may_go then format('belay.value_digest(v%s)', attnum) else 'null' end, ', ' order by attnum),
    string_agg(format('coalesce(octet_length(v%s), 0)', attnum), ' + ') filter (where may_go),
    string_agg(format($sql$
      case when pg_column_size(($1).%1$I) > belay.large_bytes() and record_image_eq(row(($1).%1$I), row(($2).%1$I)) then (
        select v from (select belay.text_of(($1).%1$I) offset 0) printed (v) where octet_length(v) > belay.large_bytes()) end as v%2$s$sql$,
      attname, attnum), ',') filter (where may_go),
    string_agg(format('($1).%I', attname), ', ') filter (where attname = any (key)),
    string_agg(format('($2).%I', attname), ', ') filter (where attname = any (key)))
  into statement
  from belay.columns(relation),
    -- A domain may forbid the null.
    lateral (select attlen = -1 and attgenerated <> 'v' and attname <> all (key) and belay.base_type(atttypid) = atttypid) m (may_go),
    lateral (select case when may_go then 'case when v%3$s is null then (%1$s).%2$I end'
      when attgenerated = 'v' then 'null::text' else '(%1$s).%2$I' end) c (cell)
  having bool_or(may_go) and key <> '{}' and not row_security_active(relation)
    -- An undo lifts forced row security for its own transaction.
    and not exists (select from pg_class where oid = relation and relrowsecurity and age(xmin) <= 0);

  execute coalesce(statement, 'select 0 as bytes') into image using was, became;
  if image.bytes > 0 then
    return belay.save_image(relation, location, old_writer, image.old_row, image.new_row, image.omitted, image.bytes);
  end if;
  return belay.save_image(relation, location, old_writer, textin(record_out(was)), textin(record_out(became)));
end
$$;

-- Of one table's `images`, which is SQL for the columns that this returns, those that omit values, with the values put back.
-- A value is known by its digest, and is found in another of the images or in the live row, `by_key` or else by its address.
-- One that someone else has replaced or deleted stays null, and stays `omitted`. Then the row differs from the image.
create or replace function belay.filled_images(relation oid, images text, by_key boolean)
returns table (id bigint, location tid, nested boolean, old_row text, new_row text, omitted text[])
language plpgsql stable set search_path = pg_catalog, pg_temp set TimeZone = 'UTC'
set enable_nestloop = off set enable_tidscan = on set jit = off as $$
declare
  columns constant text := 'id bigint, location tid, nested boolean, old_row text, new_row text, omitted text[]';
  key text := (select string_agg(format('(was).%I', name), ', ') from belay.key_columns(relation) where by_key);
  places integer[];
  statement text;
begin
  execute format(
    'select array_agg(distinct place) from (%s) i, generate_subscripts(omitted, 1) place where omitted is not null and omitted[place] is not null',
    images)
  into places;
  if places is null then
    return;
  end if;

  select format($sql$
      with short as materialized (
        select id, location, nested, omitted, old_row::%1$s as was, new_row::%1$s as became from (%2$s) i where omitted is not null),
      candidate as (
        select unnest(array[%3$s]) as value from %5$s
        union all
        select unnest(array[%4$s])
        from (select side::%1$s as r from (%2$s) i, lateral (values (old_row), (new_row)) s (side)
              where octet_length(side) > belay.large_bytes() offset 0) i),
      known as materialized (
        select distinct on (digest) digest, value
        from (select belay.value_digest(value) collate "C" as digest, value from candidate offset 0) c
        where digest in (select unnest(omitted) from short))
      select id, location, nested, textin(record_out(row(%6$s))), textin(record_out(row(%7$s))),
        case when num_nonnulls(%8$s) > 0 then array[%8$s] end
      from short %9$s$sql$,
    relation::regclass, images,
    string_agg(format('belay.text_of(t.%I) collate "C"', attname), ', ') filter (where is_omitted),
    string_agg(format('belay.text_of((r).%I) collate "C"', attname), ', ') filter (where is_omitted),
    case when row_security_active(relation) then format('(select (null::%s).*) t', relation::regclass)
      when key is null
      then format('(select * from only %s where ctid = any (array(select location from short))) t', relation::regclass)
      else format('(select distinct on (%s) was from short) s, lateral (select * from only %s t where %s offset 0) t',
        key, relation::regclass, belay.same_key_sql(relation, 't', '(s.was)')) end,
    string_agg(format(cell, 'was', attname, place), ', ' order by place),
    string_agg(format(cell, 'became', attname, place), ', ' order by place),
    string_agg(case when is_omitted then format('case when k%1$s.digest is null then omitted[%1$s] end', place) else 'null' end, ', ' order by place),
    string_agg(format('left join known k%1$s on k%1$s.digest = omitted[%1$s]', place), ' ') filter (where is_omitted))
  into statement
  from (select attname, attgenerated, row_number() over (order by attnum) as place from belay.columns(relation)) listed,
    lateral (select place = any (places)) o (is_omitted),
    lateral (select case when is_omitted then 'coalesce(k%3$s.value, belay.text_of((%1$s).%2$I) collate "C")'
      when attgenerated = 'v' then 'null::text' else 'belay.text_of((%1$s).%2$I)' end) c (cell);
  return query execute belay.with_rights_sql(array[relation], statement, columns, array[images], columns);
end
$$;

create or replace function belay.own_filled_images(relation oid)
returns table (location tid, nested boolean, old_row text, new_row text)
language plpgsql stable rows 10 set enable_seqscan = off set jit = off as $$
begin
  if exists (select from belay.streamed_images() where table_oid = relation and omitted is not null) then
    return query
      select f.location, f.nested, f.old_row, f.new_row
      from belay.filled_images(relation, format($sql$
        select 0::bigint as id, location, cause = 'n' as nested, old_row, new_row, omitted
        from belay.streamed_images() where table_oid = %s$sql$, relation), false) f;
  end if;
end
$$;

-- This transaction's open images of one table, as whole rows.
create or replace function belay.whole_images(relation oid)
returns table (location tid, nested boolean, old_row text, new_row text)
language sql stable as $$
  select location, cause = 'n', old_row, new_row from belay.streamed_images() where table_oid = relation and omitted is null
  union all
  select * from belay.own_filled_images(relation)
$$;
