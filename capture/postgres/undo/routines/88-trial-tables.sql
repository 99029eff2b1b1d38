-- Temporary copies of tables, with their rows, on which a dry run tries a schema change's inverse. The tables themselves are
-- only read. Each statement runs with the rights that the inverse's own would have, and all of it is rolled back.

create or replace function belay.trial_name(relation oid)
returns text
language sql immutable as $$
  select 'pg_temp.belay_trial_' || relation
$$;

-- Copies a table, a partition or all of a tree of them, with its checks and unique indexes. Foreign keys are checked by reading.
create or replace function belay.make_trial(family oid[])
returns void
language plpgsql as $$
declare
  statement text;
begin
  if exists (select from pg_class where oid = any (family) and relkind not in ('r', 'p', 'm'))
    or exists (select from pg_inherits join pg_class c on c.oid = inhrelid where not relispartition and array[inhrelid, inhparent] && family)
  then
    raise feature_not_supported using message = 'foreign tables and inheritance cannot be copied';
  end if;
  create temporary table if not exists belay_displaced (relation oid, location tid, old_row text, primary key (relation, location)) on commit drop;

  for statement in
    select sql
    from pg_class c, belay.trial_name(c.oid) copy, lateral (
      select 1, format('create temporary table %s (like %s including generated, "move location" tid) %s',
        copy, c.oid::regclass, 'partition by ' || pg_get_partkeydef(c.oid))
      union all
      select 2, format('insert into %s (%s "move location") select %2$s ctid from only %s', copy, names, c.oid::regclass)
      from (select string_agg(format('%I,', attname), ' ') from belay.written_columns(c.oid, false)) written (names)
      where relkind <> 'p'
      union all
      select 3, format('alter table %s add constraint %I %s', copy, conname, pg_get_constraintdef(oid))
      from pg_constraint where conrelid = c.oid and contype in ('c', 'p', 'u', 'x')
      union all
      select 3, format('create unique index %I on %s %s', i.relname, copy, substr(pg_get_indexdef(indexrelid), 1 + length(
        format('CREATE UNIQUE INDEX %I ON %s%s', i.relname, case when c.relkind = 'p' then 'ONLY ' end, c.oid::regclass))))
      from pg_index join pg_class i on i.oid = indexrelid
      where indrelid = c.oid and indisunique and indisvalid
        and not exists (select from pg_constraint where conindid = indexrelid and conrelid = c.oid and contype <> 'f')
      union all
      select 4, format('alter table %s attach partition %s %s', belay.trial_name(inhparent), copy, pg_get_expr(c.relpartbound, c.oid))
      from pg_inherits where inhrelid = c.oid and inhparent = any (family)
    ) steps (stage, sql)
    where c.oid = any (family)
    order by stage, belay.depth(c.oid) desc
  loop
    perform belay.run_script_item(statement);
  end loop;
end
$$;

-- Gives a table's copy the rows that the present plan would leave, in place of those that an earlier plan would.
-- The copy's columns may have been renamed or dropped by now, but are still numbered in the table's order.
create or replace function belay.move_trial(relation oid)
returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
  copy regclass := belay.trial_name(relation);
  leaving text := format('select location, null::text as image from pg_temp.belay_move where relation = %s and location is not null', relation);
  arriving text := format($sql$
    select null::tid as location, new_row as image from pg_temp.belay_move where relation = %1$s and new_row is not null
    union all
    select null, old_row from pg_temp.belay_displaced d
    where relation = %1$s and not exists (select from pg_temp.belay_move m where m.relation = %1$s and m.location = d.location)$sql$, relation);
  statements text[];
  statement text;
begin
  insert into pg_temp.belay_displaced
  select m.relation, location, old_row from pg_temp.belay_move m where m.relation = $1 and location is not null
  on conflict do nothing;

  select array[
    format('delete from only %s t where "move location" is null', copy),
    format('delete from only %s t using (%s) m where "move location" = m.location', copy, leaving),
    format('insert into %s (%s) select %s from (select image::%s as r from (%s) m offset 0) m', copy,
      string_agg(quote_ident(c.attname), ', '),
      string_agg(format('belay.text_of((r).%I)::%s', live.attname, format_type(c.atttypid, c.atttypmod)), ', '),
      relation::regclass, arriving)]
  into statements
  from (select attname, row_number() over (order by attnum) as place from belay.columns(relation)) live
  join belay.written_columns(copy, false) c on c.attnum = place;

  statements := array(
    select belay.with_rights_sql(array[relation, copy::oid], sql, null, array[leaving, arriving], 'location tid, image text', writes => true)
    from unnest(statements) sql);
  perform set_config('enable_nestloop', 'off', true), set_config('search_path', belay.admins_path_for(array[relation]), true);
  foreach statement in array statements loop
    execute statement;
  end loop;
end
$$;

-- The stored columns that hold a domain, and whether they do so `directly` and not within an array or a composite.
create or replace function belay.domain_columns(domain oid)
returns table (relation oid, name name, directly boolean)
language sql stable as $$
  with recursive derived (oid) as (select domain union select t.oid from pg_type t join derived on typbasetype = derived.oid)
  select attrelid, attname, atttypid in (select oid from derived)
  from pg_attribute join pg_class c on c.oid = attrelid
  where relkind in ('r', 'm') and attnum > 0 and not attisdropped
    and case when atttypid >= 16384 then domain = any (belay.types_within(atttypid)) end
$$;

-- Raises the error that adding the constraint to the domain would, going by the copies. `test` is a CHECK, or NOT NULL.
create or replace function belay.try_domain_constraint(domain regtype, test text)
returns void
language plpgsql as $$
declare
  holder record;
begin
  perform belay.run_script_item(format('create temporary table belay_domain_value (value %s%s %s)',
    format_type(typbasetype, typtypmod), belay.collate_sql(typcollation, typbasetype), test))
  from pg_type where oid = domain;
  for holder in
    select relname, name from belay.domain_columns(domain) join pg_class c on c.oid = relation
    where directly and relnamespace = pg_my_temp_schema() and relname like 'belay\_trial\_%'
  loop
    begin
      perform belay.run_script_item(format('insert into pg_temp.belay_domain_value select %I from only pg_temp.%I', holder.name, holder.relname));
    exception when check_violation or not_null_violation then
      raise check_violation using message = format('column "%s" of table "%s" contains %s', holder.name, holder.relname,
        case when sqlstate = '23502' then 'null values' else 'values that violate the new constraint' end);
    end;
  end loop;
end
$$;
