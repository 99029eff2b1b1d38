-- The text of the inverse. Every drill, compiled proof, undo, redo and dry run writes its rows with belay.write_sql.

-- SQL that tells whether Postgres has a foreign key to check, once the move `m` has been made on the row `t`.
create or replace function belay.moves_keys_sql(relation oid, is_update boolean)
returns text
language plpgsql stable as $$
begin
  return (
    select case
      when count(*) = 0 then 'false'
      when not is_update then 'true'
      else format('textin(record_out(row(%s))) <> (select textin(record_out(row(%s))) from (select m.old_row::%s as r offset 0) was)',
        string_agg(format('t.%I', attname), ', '), string_agg(format('(was.r).%I', attname), ', '), relation::regclass) end
    from belay.columns(relation)
    where exists (
      select from pg_trigger
      join pg_constraint c on c.oid = tgconstraint
      where tgrelid = relation
        and (conrelid = relation and attnum = any (conkey) or confrelid = relation and attnum = any (confkey))));
end
$$;

-- SQL for a value of a stamp of the row `t` that is later than its present one.
create or replace function belay.next_stamp_sql(stamp pg_attribute)
returns text
language plpgsql stable as $$
begin
  return (
    select format(case
      when type in ('timestamp', 'timestamptz') then $sql$greatest(clock_timestamp(), %s + interval '1 ms')$sql$
      when type = 'date' then 'greatest(current_date, %s)'
      -- So large a number is a time, in seconds or milliseconds since 1970.
      when type in ('int2', 'int4', 'int8', 'numeric') then
        'greatest(coalesce(%1$s, 0) + 1, floor(extract(epoch from clock_timestamp()) * case when %1$s > 1e12 then 1000 when %1$s > 1e9 then 1 end))'
      else '%s' end, format('t.%I', stamp.attname))
    from (select typname::text from pg_type where oid = belay.base_type(stamp.atttypid) and oid < 16384 union all select '' limit 1) base (type));
end
$$;

-- The columns that an update under this rule does not restore.
create or replace function belay.loose_columns(relation oid, rule jsonb)
returns name[]
language plpgsql stable as $$
begin
  return belay.with_generated(relation,
    array(select jsonb_object_keys(rule -> 'stamps'))::name[] || coalesce(belay.texts(rule -> 'untouched')::name[], '{}'));
end
$$;

-- The SET list of an update, but for the columns that it leaves to triggers or `unchanged`.
create or replace function belay.assignments_sql(relation oid, rule jsonb, fires boolean, unchanged name[])
returns text
language plpgsql stable as $$
declare
  has_toast boolean := (select reltoastrelid <> 0 from pg_class where oid = relation);
begin
  return (
    select string_agg(format('%I = %s', attname,
      case when rule -> 'stamps' ? attname then belay.next_stamp_sql(a)
        -- Postgres stores a TOASTed value anew, unless it is given the very one that the row has.
        when attstorage <> 'p' and has_toast then format(
          'case when pg_column_size(t.%1$I) > 2000 and record_image_eq(row(t.%1$I), row((m.r).%1$I)) then t.%1$I else (m.r).%1$I end', attname)
        else format('(m.r).%I', attname) end), ', ')
    from belay.written_columns(relation, true) a
    where attname <> all (unchanged) and (rule -> 'untouched' ? attname or fires and rule -> 'stamps' ->> attname = 'trigger') is not true);
end
$$;

-- SQL for the names of the `watched` columns that a move leaves as they are. Null if there are none to watch.
create or replace function belay.unchanged_sql(relation oid, rule jsonb)
returns text
language plpgsql stable as $$
begin
  return (
    select 'array_remove(array[' || string_agg(
      format('case when record_image_eq(row((was).%1$I), row((r).%1$I)) then %1$L end', name), ', ' order by name) || ']::name[], null)'
    from jsonb_array_elements_text(rule -> 'watched') name);
end
$$;

-- CTEs that make the moves of one kind, which `moves` gives as belay.paired_sql does. The last, `written_KIND`, has a row
-- for each: `same` if the result is as wanted. Null for an update where the table allows none.
--   copy:   a table to write in place of the real one, whose column "move location" says where each row lies there
--   fires:  triggers run under the application's settings, where rows print differently, and may set the possible stamps
--   rule:   the table's entry in belay.undo_rules. Rows that are `parked` have been compared, and are found by their key.
--           With `watched` columns, there is one UPDATE for each set of them that rows leave `unchanged`.
--   gives:  further columns: 'keys' for belay.moves_keys_sql, 'images' for the images that capture would save, and
--           'rows' for an update's row as it `was`, as `wanted` and as it `became`
create or replace function belay.write_sql(kind bigint, moves text, copy text, fires boolean, rule jsonb, gives text)
returns text
language plpgsql stable as $$
declare
  relation oid := belay.table_of_kind(kind);
  target text := coalesce(copy, relation::regclass::text);
  live_row text := belay.row_text_sql(relation, 't');
  -- `is true` keeps the planner from joining on anything but the address.
  found_row text := concat(case when copy is null then 't.ctid' else 't."move location"' end, ' = m.location',
    case when not fires then format(' and (%s = m.old_row) is true', live_row)
      when kind % 4 = 3 then format(' and (%s or %s = %s) is true',
        belay.same_values_sql(relation, 't', '(m.was)', '{}'), live_row, belay.row_text_sql(relation, '(m.was)')) end);
  more text := case gives
    when 'keys' then format(', %s as moves_keys', belay.moves_keys_sql(relation, kind % 4 = 3))
    when 'rows' then case when kind % 4 = 3 then format(', m.was, m.r as wanted, t.*::%s as became', relation::regclass)
      else format(', null::%1$s as was, null::%1$s as wanted, null::%1$s as became', relation::regclass) end
    when 'images' then ', ' || case kind % 4
      when 1 then 'location, null::text as old_row, added as new_row'
      when 2 then 'null::tid as location, m.old_row, null::text as new_row'
      when 3 then 't.ctid as location, m.old_row, '
        || case when fires then format(
          $sql$case when (select current_setting('TimeZone') in ('UTC', 'Etc/UTC', 'GMT')) then %s else belay.pinned_text(%s) end$sql$,
          live_row, belay.row_sql(relation, 't'))
        else 'm.new_row' end || ' as new_row' end end;
  same_row text;
  result text;
  names text;
  values_sql text;
begin
  if kind % 4 = 2 then
    return format($sql$
      written_%s as (
        delete from only %s t using (%s) m where %s returning %s::oid as relation, true as same %s)$sql$,
      kind, target, moves, found_row, relation, more);
  elsif kind % 4 = 1 then
    select '(' || string_agg(quote_ident(attname), ', ') || ')', string_agg(format('(m.r).%I', attname), ', ')
    into names, values_sql
    from belay.written_columns(relation, false);
    -- An INSERT cannot return the move that a row came from, so the two lists have to cancel out.
    return format($sql$
      wanted_%1$s as not materialized (%3$s),
      inserted_%1$s as (
        insert into %2$s as t %4$s overriding system value select %5$s from wanted_%1$s m
        returning t.ctid as location, %6$s as added),
      written_%1$s as (
        select %7$s::oid as relation, not exists (
            select from (select added, 1 from inserted_%1$s union all select new_row, -1 from wanted_%1$s) side (image, sign)
            group by image collate "C" having sum(sign) <> 0) as same %8$s
        from inserted_%1$s)$sql$,
      kind, target, moves, names, values_sql, live_row, relation, more);
  end if;

  same_row := belay.same_row_sql(relation, 't', '(m.r)');
  result := format('%s::oid as relation, %s as same %s', relation,
    case when fires then belay.same_values_sql(relation, 't', '(m.r)',
        belay.loose_columns(relation, rule) || coalesce(belay.texts(rule -> 'mayBeStamps')::name[], '{}'))
      else belay.row_text_sql(relation, 't', belay.loose_columns(relation, rule), '(m.r)') || ' = m.new_row' end, more);
  return (
    select format('%s, written_%s as (%s)', string_agg(format($sql$
        updated_%s_%s as (update only %s t set %s from (%s) m where %s and (%s) is true returning %s)$sql$,
        kind, n, target, assignments, moves || coalesce(' and ' || belay.unchanged_sql(relation, rule) || format(' = %L', unchanged), ''),
        case when rule ? 'parked' then same_row else found_row end, same_row, result), ','),
      kind, string_agg(format('select * from updated_%s_%s', kind, n), ' union all '))
    from jsonb_array_elements_text(coalesce(rule -> 'unchanged', '["{}"]')) with ordinality u (unchanged, n),
      belay.assignments_sql(relation, rule, fires, unchanged::name[]) assignments
    where same_row is not null and assignments is not null
    having count(*) > 0);
end
$$;

-- The rows of those kinds' CTEs. Deletes come first and inserts last, so that a unique value is free before it is needed.
create or replace function belay.written_sql(kinds bigint[])
returns text
language plpgsql immutable as $$
begin
  return (
    select string_agg('select * from written_' || kind, ' union all ' order by array_position('{2,3,1}', kind % 4), kind)
    from unnest(kinds) kind);
end
$$;
