-- The inverse for rows that are still as their images left them, on tables where nothing of the user's runs. It needs no
-- netting and no second set of images: one statement puts each row back and compares it. The drill and undo both run it.

-- A table and an operation in one number: 1 is insert, 2 delete and 3 update.
create or replace function belay.kind_of_write(relation oid, has_old boolean, has_new boolean)
returns bigint
language sql immutable as $$
  select relation::bigint * 4 + has_old::integer * 2 + has_new::integer
$$;

create or replace function belay.table_of_kind(kind bigint)
returns oid
language sql immutable as $$
  select (kind / 4)::oid
$$;

-- Whether nothing but keys and built-in checks runs when the table is written, and none of that is deferred.
create or replace function belay.is_plain(relation oid)
returns boolean
language sql stable as $$
  select belay.is_armed(relation)
    and not exists (
      select from pg_trigger
      where tgrelid = relation and tgname not in ('belay_capture', 'belay_truncate')
        and (not tgisinternal or tgdeferrable or tgenabled <> 'O'))
    and not exists (select from pg_rewrite where ev_class = relation)
    and not exists (
      select from pg_constraint where conrelid = relation and (not convalidated or conbin::text ~ ':funcid \d{5}'))
$$;

-- SQL that tells whether Postgres has a foreign key to check, once `t` has been put back from the image `m`.
create or replace function belay.moves_keys_sql(relation oid, is_update boolean)
returns text
language sql stable as $$
  select case
    when count(*) = 0 then 'false'
    when not is_update then 'true'
    else format('textin(record_out(row(%s))) <> (select textin(record_out(row(%s))) from (select m.new_row::%s as r offset 0) was)',
      string_agg(format('t.%I', attname), ', '), string_agg(format('(was.r).%I', attname), ', '), relation::regclass) end
  from belay.columns(relation)
  where exists (
    select from pg_trigger
    join pg_constraint c on c.oid = tgconstraint
    where tgrelid = relation
      and (conrelid = relation and attnum = any (conkey) or confrelid = relation and attnum = any (confkey)))
$$;

-- CTEs that take back the images of one kind. The last has a row for each: `same` if it is now as its image found it.
-- Null if the table does not allow that.
create or replace function belay.reverse_kind_sql(kind bigint, source text, gives_images boolean)
returns text
language plpgsql stable as $$
declare
  relation oid := belay.table_of_kind(kind);
  images text := format(source, relation);
  live_row text := belay.row_text_sql(relation, 't');
  moves_keys text := belay.moves_keys_sql(relation, kind % 4 = 3);
  same_key text := belay.same_key_sql(relation, 't', '(m.r)');
  written record := belay.written_columns_sql(relation);
  image text := case when gives_images then format(', %s::oid as table_oid, %s', relation, case kind % 4
    when 1 then 'null::tid as location, m.new_row as old_row, null::text as new_row'
    when 2 then 'location, null::text as old_row, added as new_row'
    when 3 then 't.ctid as location, m.new_row as old_row, m.old_row as new_row' end) end;
begin
  -- `is true` keeps the planner from joining on anything but the address.
  if kind % 4 = 1 then
    return format($sql$
      reversed_%1$s as (
        delete from only %2$s t
        using (select location, new_row from (%3$s) i where old_row is null and new_row is not null) m
        where t.ctid = m.location and (%4$s = m.new_row) is true
        returning true as same, %5$s as moves_keys %6$s)$sql$,
      kind, relation::regclass, images, live_row, moves_keys, image);
  elsif kind % 4 = 3 and written.assigned is not null and same_key is not null then
    return format($sql$
      reversed_%1$s as (
        update only %2$s t set %7$s
        from (select location, old_row, new_row, old_row::%2$s as r
              from (%3$s) i where old_row is not null and new_row is not null offset 0) m
        where t.ctid = m.location and (%4$s = m.new_row and %8$s) is true
        returning %4$s = m.old_row as same, %5$s as moves_keys %6$s)$sql$,
      kind, relation::regclass, images, live_row, moves_keys, image, written.assigned, same_key);
  elsif kind % 4 = 2 and written.names is not null then
    -- An INSERT cannot return the image that a row came from, so the two lists have to cancel out.
    return format($sql$
      deleted_%1$s as not materialized (select old_row from (%3$s) i where old_row is not null and new_row is null),
      inserted_%1$s as (
        insert into %2$s as t (%7$s) overriding system value
        select %8$s from (select old_row::%2$s as r from deleted_%1$s offset 0) m
        returning t.ctid as location, %4$s as added),
      reversed_%1$s as (
        select
          not exists (
            select from (select added, 1 from inserted_%1$s union all select old_row, -1 from deleted_%1$s) side (image, sign)
            group by image collate "C" having sum(sign) <> 0) as same,
          %5$s as moves_keys %6$s
        from inserted_%1$s)$sql$,
      kind, relation::regclass, images, live_row, moves_keys, image, written.names, written.inserted);
  end if;
  return null;
end
$$;

-- A WITH clause that takes back those kinds of write, and gives their rows as `reversed`. `source` is SQL, with %s for
-- a table's OID, that gives (location, old_row, new_row). Null where only belay.apply_moves will do.
create or replace function belay.reversal_sql(kinds bigint[], source text, gives_images boolean)
returns text
language plpgsql stable as $$
begin
  return (
    select format('with %s, reversed as (%s)', string_agg(ctes, ','),
      -- Deletes first and inserts last, so that a unique value is free before it is needed.
      string_agg('select * from reversed_' || kind, ' union all ' order by array_position('{1,3,2}', kind % 4), kind))
    from unnest(kinds) kind, belay.reverse_kind_sql(kind, source, gives_images) ctes
    -- A row that was deleted and inserted again has to be updated in place, or its delete would cascade.
    having bool_and(ctes is not null and belay.is_plain(belay.table_of_kind(kind)) and not (kind % 4 = 1 and kind + 1 = any (kinds)))
      and not belay.runs_agents_code(array_agg(belay.table_of_kind(kind)))
  );
end
$$;

-- Called before the statement ends. Unless a foreign key has yet to be checked, its error is the answer, and cuts the
-- statement short before the capture triggers can fire.
create or replace function belay.end_reversal(restored_all boolean, moves_keys boolean)
returns boolean
language plpgsql as $$
begin
  if not restored_all then
    raise sqlstate 'BL000';
  elsif not moves_keys then
    raise sqlstate 'BL001';
  end if;
  return false;
end
$$;

-- A drill of this transaction's own images, of which there are `images`. It has passed if it raises BL001, or if it
-- ends and has made as many images again: any more were made by a cascade.
create or replace function belay.reversal_drill_sql(kinds bigint[], images text)
returns text
language sql stable as $$
  select belay.reversal_sql(kinds, 'select * from belay.image where tx = belay.this_transaction() and table_oid = %s', false)
    || format(' select belay.end_reversal(count(*) filter (where same) = %s, bool_or(moves_keys)) from reversed', images)
$$;

-- The kinds of write among those that belay.changes counted.
create or replace function belay.kinds_in(changes jsonb)
returns bigint[]
language plpgsql immutable as $$
begin
  return (
    select array_agg(distinct belay.kind_of_write("table", has_old, has_new))
    from jsonb_to_recordset(changes) c ("table" oid, inserted bigint, updated bigint, deleted bigint),
      lateral (values (inserted, false, true), (updated, true, true), (deleted, true, false)) op (total, has_old, has_new)
    where total > 0
  );
end
$$;

-- Tries a large transaction's drill by the reversal. False says only that the drill proper has to decide.
create or replace function belay.passes_reversal(changes jsonb)
returns boolean
language plpgsql set enable_seqscan = off set enable_nestloop = on set enable_tidscan = on set row_security = off
set client_min_messages = error set work_mem = '64MB' as $$
declare
  fewest_images constant integer := 1000;
  images bigint;
  statement text;
  saved_before bigint := pg_stat_get_xact_tuples_inserted('belay.image'::regclass);
  passed boolean := false;
begin
  select sum(inserted + updated + deleted) into images
  from jsonb_to_recordset(changes) c (inserted bigint, updated bigint, deleted bigint, truncated bigint)
  having count(truncated) = 0;
  if (images >= fewest_images) is not true or belay.note('first_open_step') is not null
    or current_setting('transaction_isolation') = 'serializable' or current_setting('session_replication_role') <> 'origin'
  then
    return false;
  end if;
  statement := belay.reversal_drill_sql(belay.kinds_in(changes), '$1');
  if statement is null then
    return false;
  end if;

  begin
    execute statement using images;
    passed := pg_stat_get_xact_tuples_inserted('belay.image'::regclass) = saved_before + images;
    raise sqlstate 'BL000';
  exception
    when sqlstate 'BL001' then passed := true;
    when lock_not_available or serialization_failure or deadlock_detected then raise;
    when others then null;
  end;
  return passed;
end
$$;
