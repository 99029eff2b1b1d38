-- What others did with the rows that a run damaged. These work in the temporary tables of impact/sql/workspace.sql.

-- No row that this transaction sees was written by a later one.
create or replace function belay.newest_xid()
returns bigint
language sql stable as $$
  select pg_snapshot_xmax(pg_current_snapshot())::text::bigint - 1
$$;

-- A row keeps only the low 32 bits of its transaction's id, even once frozen. This is the latest id that ends in them.
create or replace function belay.full_xid(low xid, newest bigint)
returns bigint
language sql stable as $$
  select case when low = '1'::xid or low = '2'::xid then -1 else newest - ((newest - low::text::bigint) & 4294967295) end
$$;

-- In microseconds. Null unless track_commit_timestamp was on.
create or replace function belay.commit_time(id bigint)
returns float8
language sql as $$
  select case when current_setting('track_commit_timestamp')::boolean and id > 0
    then (extract(epoch from pg_xact_commit_timestamp((id & 4294967295)::text::xid)) * 1000000)::float8 end
$$;

-- SQL for the names of the columns in which the rows `a` and `b` differ.
create or replace function belay.changed_columns_sql(relation oid, a text, b text, ignored name[])
returns text
language sql stable as $$
  select format('array_remove(array[%s]::name[], null)', string_agg(format(
    'case when belay.text_of((%1$s).%3$I) collate "C" is distinct from belay.text_of((%2$s).%3$I) then %3$L end', a, b, attname), ', '))
  from belay.columns(relation)
  where attname <> all (ignored) and attgenerated <> 'v'
$$;

-- Fills belay_write from a table's steps. With `look`, it finds the live rows by their keys, and never scans the table.
create or replace function belay.trace_writes(relation oid, look boolean, stamps name[], unfilled name[])
returns void
language plpgsql set enable_seqscan = off set jit = off as $$
declare
  steps text := format('select id, ord, before, after, is_last from pg_temp.belay_step where relation = %s', relation);
  live text := case when look then format(
    '(select %s from (select coalesce(s.after, s.before)::%2$s as r offset 0) k join only %2$s t on %3$s)',
    belay.row_text_sql(relation, 't'), relation::regclass, belay.same_key_sql(relation, 't', '(k.r)')) else 's.after' end;
begin
  execute format($sql$
    insert into pg_temp.belay_write
    select $1, id, ord, n, role, changed, after, found, overwritten
    from (%s) w
    join (select distinct ord, n, role from pg_temp.belay_source join pg_temp.belay_event using (tx)) e using (ord)$sql$,
    belay.with_rights_sql(array[relation], format($sql$
      select id, ord, after, found, case when before is not null and after is not null then %1$s end as changed,
        case when found is not distinct from after then false when found is null or after is null then true else %2$s <> '{}' end as overwritten
      from (
        select *, before::%3$s as was, after::%3$s as became, nullif(found, after)::%3$s as later
        from (select s.*, case when is_last then %4$s else lead(before) over (partition by id order by ord) end collate "C" as found
              from (%5$s) s offset 0) s
        offset 0) s
      $sql$,
      belay.changed_columns_sql(relation, 'was', 'became', stamps || unfilled), belay.changed_columns_sql(relation, 'became', 'later', unfilled),
      relation::regclass, live, steps),
      'id bigint, ord bigint, after text, found text, changed name[], overwritten boolean',
      array[steps], 'id bigint, ord bigint, before text, after text, is_last boolean'))
  using relation;
end
$$;

create or replace function belay.damaged_rows_sql(relation oid)
returns text
language sql immutable as $$
  select 'select span, image from pg_temp.belay_damaged_row where relation = ' || relation
$$;

-- SQL that joins the row `t` of `child` to the `spans` of the damaged row that one foreign key leads to, if there is one.
create or replace function belay.join_damaged_sql(child oid, key oid, parents oid[], alias text)
returns text
language sql stable as $$
  with pair as (
    select n, p.attname, format_type(belay.base_type(p.atttypid), -1) as type,
      concat(format('%s.k%s %s t.%I::%s', alias, n, belay.operator_sql(op), c.attname, format_type(belay.base_type(c.atttypid), -1)),
        ' collate ' || nullif(p.attcollation, 0)::regcollation::text) as test
    from pg_constraint k
    cross join unnest(confkey, conkey, conpfeqop) with ordinality u (parent_column, child_column, op, n)
    join pg_attribute p on p.attrelid = confrelid and p.attnum = parent_column
    join pg_attribute c on c.attrelid = conrelid and c.attnum = child_column
    where k.oid = key)
  select format('left join (select %1$s, array_agg(distinct span) as spans from (%2$s) keys group by %1$s) %3$s on %4$s%5$s',
    (select string_agg('k' || n, ', ') from pair),
    (select string_agg(format('select span, %s from (select span, image::%s as r from (%s) i offset 0) i',
       (select string_agg(format('(r).%I::%s as k%s', attname, type, n), ', ' order by n) from pair),
       parent::regclass, belay.damaged_rows_sql(parent)), ' union all ')
     from unnest(parents) parent),
    alias, (select string_agg(test, ' and ') from pair),
    case when conrelid <> child then format(' and t.tableoid = any (%L::oid[])', belay.with_descendants(conrelid)) end)
  from pg_constraint where oid = key
$$;

-- SQL for the rows of `child` whose foreign `keys` lead to rows of the `damaged` tables, in one scan. It leaves out those
-- with an id below `first_id`, unless they committed after `first_time`.
create or replace function belay.referring_rows_sql(child oid, keys oid[], damaged oid[], first_id bigint, first_time float8)
returns text
language plpgsql stable as $$
declare
  newest bigint := belay.newest_xid();
  writer text := format('belay.full_xid(t.xmin, %s)', newest);
  joins text;
  spans text;
  parents oid[];
begin
  with link as (
    select key, n, array(
      select d from unnest(damaged) d where d = confrelid or confrelid in (select relid from pg_partition_ancestors(d))) as leaves
    from unnest(keys) with ordinality k (key, n) join pg_constraint c on c.oid = key)
  select string_agg(belay.join_damaged_sql(child, key, leaves, 'p' || n), ' '), string_agg(format('p%s.spans', n), ' || '),
    array(select distinct unnest(leaves) from link)
  into joins, spans, parents
  from link;

  return belay.with_rights_sql(belay.with_descendants(child) || parents, format(
    'select %1$s::float8 as id, belay.commit_time(%1$s) as "committedAt", %2$s as spans, %3$s as new_row from %4$s t %5$s
     where %2$s is not null and (%6$s)',
    writer, spans, belay.row_text_sql(child, 't'), belay.rows_sql(child), joins,
    case when first_id is null then 'true' else concat_ws(' or ',
      -- After a wraparound, a row that seems to come from a transaction that never committed is a frozen one.
      format(case when newest < 4294967296 then '%1$s >= %2$s'
        else $sql$case when %1$s >= %2$s then (pg_xact_status(%1$s::text::xid8) = 'committed') is not false end$sql$ end, writer, first_id),
      format('belay.commit_time(%s) > ', writer) || first_time) end),
    'id float8, "committedAt" float8, spans text[], new_row text',
    array(select belay.damaged_rows_sql(parent) from unnest(parents) parent), 'span text, image text');
end
$$;

-- The same rows. Joins by hash or merge read the table once, whatever the planner expects of the damaged rows.
create or replace function belay.referring_rows(child oid, keys oid[], damaged oid[], first_id bigint, first_time float8)
returns table (id float8, "committedAt" float8, spans text[], new_row text)
language plpgsql set enable_nestloop = off as $$
begin
  return query execute belay.referring_rows_sql(child, keys, damaged, first_id, first_time);
end
$$;
