-- What the session's run has made, by OID and column number, and whether anyone else has written to it.

-- The default run is shared by every holder of the backend's login, so it owns nothing.
create or replace function belay.is_default_run()
returns boolean
language plpgsql stable as $$
begin
  return exists (select from belay.session s join belay.run r on r.id = s.run where s.pid = pg_backend_pid() and r.name = 'default');
end
$$;

-- On all of the run's connections, and the open one. Not undos: what they bring back is someone else's.
-- The default run's history has no end, and serves only to word a refusal.
create or replace function belay.own_transactions()
returns table (tx bigint, changes jsonb)
language plpgsql stable as $$
begin
  return query
    (select a.tx, a.changes from belay.action a
     where run = (select run from belay.session where pid = pg_backend_pid()) and reverses is null
     order by at desc limit case when belay.is_default_run() then 200 end);
  if pg_current_xact_id_if_assigned() is not null then
    return query select belay.this_transaction(), null::jsonb;
  end if;
end
$$;

create or replace function belay.own_schema_changes()
returns table (tx bigint, writer xid, inverse jsonb)
language sql stable as $$
  select c.tx, c.xmin, c.inverse
  from belay.own_transactions() own, lateral (select xmin, * from belay.schema_change where tx = own.tx offset 0) c
  where c.lineage = (select lineage from belay.session where pid = pg_backend_pid())
$$;

-- 0 if the run made the table, and the number of each column that it added afterwards.
create or replace function belay.made_in(relation oid)
returns smallint[]
language plpgsql stable as $$
declare
  wanted jsonb := jsonb_build_object('id', belay.relation_id(relation));
  members smallint[];
  made smallint[] := '{}';
begin
  for members in
    select array(
      select (after -> address ->> 'member')::smallint from jsonb_array_elements_text(created) address where after -> address @> wanted)
    from (
      select inverse -> 'created', inverse -> 'after' from belay.own_schema_changes()
      where jsonb_path_exists(inverse, '$.after.*.id ? (@ == $id)', wanted) offset 0) touching (created, after)
  loop
    made := made || case when 0 = any (members) then '{0}' else members end;
  end loop;
  return made;
end
$$;

-- The run's images of a table. `numbers` are the columns that their cells stand for.
create or replace function belay.own_images(relation oid)
returns table (writer xid, old_writer xid, is_latest boolean, cause "char", old_row text, new_row text, omitted text[], numbers smallint[])
language sql stable as $$
  select i.xmin, i.old_writer, own.changes is null and i.step = (select coalesce(belay.note('step')::integer, 0)),
    i.cause, i.old_row, i.new_row, i.omitted, coalesce(noted.numbers, (select array_agg(attnum order by attnum) from belay.columns(relation)))
  from (select * from belay.own_transactions() where changes is null or changes @> jsonb_build_array(jsonb_build_object('table', relation::bigint))) own
  cross join lateral (
    select jsonb_object_agg(step, (select jsonb_path_query_array(columns, '$[*].number') from belay.layout where id = layout limit 1))
    from (
      select step, layout from jsonb_to_recordset(own.changes) c (step text, "table" oid, layout uuid) where "table" = relation
      union all
      select split_part(key, '/', 1), (value ->> 'layout')::uuid from jsonb_each(belay.note('layouts')::jsonb)
      where own.changes is null and split_part(key, '/', 2) = relation::text) steps
  ) layouts (by_step)
  cross join lateral (select xmin, * from belay.image where tx = own.tx and table_oid = relation offset 0) i
  cross join lateral (select translate(by_step ->> i.step::text, '[]', '{}')::smallint[]) noted (numbers)
$$;

-- The ids under which the run has written rows of a table. An image is saved in the same subtransaction as its row,
-- and the catalog's row for a system column in the one that made the table.
create or replace function belay.own_writers(relation oid, made_table boolean)
returns xid[]
language plpgsql stable as $$
begin
  return array(
    select writer from belay.own_images(relation)
    union select unnest(array[writer, (tx & 4294967295)::text::xid]) from belay.own_schema_changes()
    union select xmin from pg_attribute where made_table and attrelid = relation and attname = 'tableoid' and attacl is null
    union select xid(pg_current_xact_id_if_assigned()) where pg_current_xact_id_if_assigned() is not null);
end
$$;

-- Raises insufficient_privilege where row security would hide rows.
create or replace function belay.has_row(relation oid, condition text)
returns boolean
language plpgsql set row_security = off as $$
declare
  has_row boolean;
begin
  if pg_relation_size(relation) = 0 then
    return false;
  end if;
  execute belay.with_rights_sql(array[relation],
    format('select exists (select from only %s t where %s)', relation::regclass, condition), 'has_row boolean')
  into has_row;
  return has_row;
end
$$;

create or replace function belay.is_noted_as_others(relation oid, column_number integer)
returns boolean
language sql stable as $$
  select exists (select from belay.others_write where lineage = belay.lineage() and table_oid = relation and number = column_number)
$$;

-- Whether a row, or one that the run has since overwritten, is someone else's. `latest` looks only at those that the
-- statement which has just run overwrote.
create or replace function belay.others_wrote_table(relation oid, made_table boolean, latest boolean)
returns boolean
language plpgsql as $$
declare
  writers xid[] := belay.own_writers(relation, made_table);
begin
  if exists (
    select from belay.own_images(relation)
    where (is_latest or not latest) and (cause = 'x' and latest or old_row is not null and coalesce(old_writer <> all (writers), true)))
  then
    return true;
  end if;
  return not latest and (belay.is_noted_as_others(relation, 0) or belay.has_row(relation, format('t.xmin <> all (%L::xid[])', writers)));
end
$$;

-- Some cells of an image, by position, as `belay.text_of` gives them.
create or replace function belay.cells_at(image text, positions integer[])
returns text[]
language plpgsql immutable strict as $$
declare
  cells text[];
  picked text[];
  cell text;
  place integer;
begin
  if strpos(image, '"') = 0 then
    cells := string_to_array(substr(image, 2, length(image) - 2), ',');
  else
    cells := array(select part[1] from regexp_matches(substr(image, 2), '("(?:[^"]|"")*"|[^,)"]*)[,)]', 'g') part);
  end if;
  foreach place in array positions loop
    cell := cells[place];
    picked := picked || case
      when starts_with(cell, '"') then replace(replace(substr(cell, 2, length(cell) - 2), '""', '"'), '\\', '\')
      else nullif(cell, '') end;
  end loop;
  return picked;
end
$$;

-- The same for a column that the run added. The application goes on writing such rows, so the row's writer does not
-- settle it: its value counts, unless that is the column's filler or what the run itself gave the row with that key.
create or replace function belay.others_wrote_column(relation oid, column_number smallint, latest boolean)
returns boolean
language plpgsql set row_security = off as $$
declare
  writers xid[] := belay.own_writers(relation, false);
  filler text := (select (belay.filler(a)).value from belay.columns(relation) a where attnum = column_number);
  names text[];
  positions text;
  suspects text;
  found_one boolean;
begin
  select array_agg(attname::text order by attnum <> column_number, attnum),
    format('array[%s]', string_agg(format('array_position(numbers, %s::smallint)', attnum), ', ' order by attnum <> column_number, attnum))
  into names, positions
  from belay.columns(relation)
  where attnum = column_number or attname in (select name from belay.key_columns(relation));

  suspects := format($sql$
    select cells from (
      select coalesce(omitted[places[1]], saved[1]) || saved[2:]
      from belay.own_images($1), lateral (select %s) p (places), belay.cells_at(old_row, places) saved
      where (is_latest or not $2) and coalesce(old_writer <> all ($3), true) offset 0) overwritten (cells)
    where cells[1] is not null and cells[1] is distinct from $4
    $sql$, positions);
  if not latest then
    if belay.is_noted_as_others(relation, column_number) then
      return true;
    end if;
    suspects := format('(%s) union all %s', belay.with_rights_sql(array[relation], format(
        'select %s from only %s t where num_nulls(t.%3$I) = 0 and t.xmin <> all (%4$L::xid[]) and belay.text_of(t.%3$I) collate "C" is distinct from %5$L',
        belay.cells_sql('t', names), relation::regclass, names[1], writers, filler), 'cells text[]'), suspects);
  end if;

  execute format($sql$
    with suspect (cells) as materialized (%1$s)
    select exists (select from suspect) and exists (
      select cells collate "C" from suspect
      except
      select form collate "C"
      from (select belay.cells_at(old_row, %2$s), belay.cells_at(new_row, %2$s) from belay.own_images($1) offset 0) i (was, given),
        -- An image that omits a large value has its digest.
        lateral (values (given), (case when octet_length(given[1]) > belay.large_bytes() then belay.value_digest(given[1]) || given[2:] end)) f (form)
      where given is distinct from was)
    $sql$, suspects, positions)
  into found_one using relation, latest, writers, filler;
  return found_one;
end
$$;

-- Called with the table locked, before a statement that may rewrite it.
create or replace function belay.note_others_writes(relation oid)
returns void
language plpgsql set jit = off as $$
declare
  made smallint[];
begin
  if pg_relation_size(relation) = 0 or belay.is_default_run() then
    return;
  end if;
  made := belay.made_in(relation);
  -- Then no one else has written any of its columns either.
  if 0 = any (made) and not belay.others_wrote_table(relation, true, false) then
    return;
  end if;
  insert into belay.others_write
  select belay.lineage(), relation, number
  from unnest(made) number
  where case when number = 0 then true
             when exists (select from belay.columns(relation) where attnum = number) then belay.others_wrote_column(relation, number, false) end
  on conflict do nothing;
exception when insufficient_privilege then
  insert into belay.others_write select belay.lineage(), relation, unnest(belay.made_in(relation)) on conflict do nothing;
end
$$;
