-- Unique values that were swapped or shifted cannot be put back one row at a time in any order. So the rows first get
-- values that no row has or wants, and then their own.

-- SQL for a value of the column that no row of `target` has and none of `moves` wants, different for each `m.n`. Null if there is none.
create or replace function belay.free_value_sql(a pg_attribute, target text)
returns text
language sql stable as $$
  select format('(%s)::%s', free_value, format_type(a.atttypid, a.atttypmod))
  from pg_type,
    format('(select max(v) from (select max(%1$I) from only %2$s union all select max((r).%1$I) from moves) highest (v))', a.attname, target) highest,
    lateral (select case
      when typname in ('int2', 'int4', 'int8', 'numeric', 'float4', 'float8', 'date') then highest || ' + m.n::integer'
      when typname in ('timestamp', 'timestamptz') then highest || $sql$ + m.n * interval '1 second'$sql$
      when typcategory = 'S' or typname = 'uuid' then 'gen_random_uuid()::text'
      when not a.attnotnull then 'null' end) parked (free_value)
  where oid = belay.base_type(a.atttypid) and free_value is not null
    and not exists (
      select from pg_constraint
      where contype = 'f' and (conrelid = a.attrelid and a.attnum = any (conkey) or confrelid = a.attrelid and a.attnum = any (confkey)))
$$;

-- The assignments that park the row `t` of the move `m`. A row that is to leave a partial index, as the old default address
-- does, leaves it now. Null if no column can be parked.
create or replace function belay.parking_sql(relation oid, target text)
returns text
language sql stable as $$
  with unique_index as (select * from pg_index where indrelid = relation and (indisunique or indisexclusion))
  select string_agg(format('%I = %s', attname, value), ', ')
  from belay.written_columns(relation, true) a, lateral (
    select coalesce(
      (select format('case when (select %s from (select (m.r).*) wanted) then t.%I else (m.r).%2$I end',
         string_agg(format('(%s)', pg_get_expr(indpred, relation)), ' or '), attname)
       from unique_index where attnum in (select belay.oids_in(indpred::text, 'varattno')::integer) having count(*) > 0),
      (select format('case when belay.text_of(t.%1$I) is distinct from belay.text_of((m.r).%1$I) then %2$s else t.%1$I end', attname, free)
       from unique_index, belay.free_value_sql(a, target) free
       where free is not null and (attnum = any (indkey::int2[]) or attnum in (select belay.oids_in(indexprs::text, 'varattno')::integer))
       limit 1))) parked (value)
  where value is not null and attname not in (select name from belay.key_columns(relation))
$$;

-- Parks the rows that a table's moves update, and returns how many there are.
create or replace function belay.park(relation oid, source text, rule jsonb, on_copy boolean)
returns bigint
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
  target text := case when on_copy then belay.copy_of(relation) else relation::regclass::text end;
  assignments text := belay.parking_sql(relation, target);
  statement text;
  parked bigint;
  wanted bigint;
begin
  if assignments is null then
    raise check_violation using message = format('no column of %s can be given a free value for a moment', relation::regclass);
  end if;
  statement := belay.with_rights_sql(array[relation], format($sql$
      with moves as materialized (select *, row_number() over () as n from (%s) m where %s),
      parked as (update only %s t set %s from moves m where %s = m.location and (%s = m.old_row) is true returning 1)
      select (select count(*) from parked), (select count(*) from moves)$sql$,
      belay.paired_sql(relation, source, true, belay.loose_columns(relation, rule)), belay.kind_condition_sql(3), target, assignments,
      case when on_copy then 't."move location"' else 't.ctid' end, belay.row_text_sql(relation, 't')),
    'parked bigint, wanted bigint', array[format(source, relation)], writes => true);
  perform set_config('search_path', belay.admins_path_for(array[relation]), true);
  execute statement into parked, wanted;
  perform pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true);
  if parked <> wanted then
    raise sqlstate 'P0B01' using message = format('running its undo did not bring %s back to how it was', relation::regclass);
  end if;
  return parked;
end
$$;
