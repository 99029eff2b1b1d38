-- The triggers that save images.

create or replace function belay.save_image(
  relation oid, location tid, old_writer xid, old_row text, new_row text, omitted text[] default null, omitted_bytes integer default null)
returns tid
language plpgsql as $$
declare
  -- Worked out here, not in the INSERT, whose expressions Postgres would set up or even plan anew for every row.
  this bigint := belay.this_transaction();
  step integer := case when belay.may_have_notes() then coalesce(belay.note('step')::integer, 0) else 0 end;
  cause "char" := case when pg_trigger_depth() > 1 then 'n'::"char" else 's'::"char" end;
  hint tid := belay.seal_location();
  saved tid;
begin
  -- One statement both finds the seal armed and saves the image.
  if current_setting('transaction_isolation') <> 'serializable' then
    insert into belay.image (tx, step, table_oid, location, cause, old_writer, old_row, new_row, omitted, omitted_bytes)
    select this, step, relation, location, cause, old_writer, old_row, new_row, omitted, omitted_bytes
    from belay.seal where ctid = hint;
    if found then
      return null;
    end if;
  end if;
  if belay.is_captured() then
    saved := case when current_setting('transaction_isolation') = 'serializable' then belay.setting('belay.last_image') end;
    insert into belay.image (tx, step, table_oid, location, previous, cause, old_writer, old_row, new_row, omitted, omitted_bytes)
    values (this, step, relation, location, saved, cause, old_writer, old_row, new_row, omitted, omitted_bytes)
    returning ctid into saved;
    perform set_config('belay.last_image', saved::text, true);
  end if;
  return saved;
end
$$;

-- These two are called with a null of the table's row type, and so are worked out once, when the trigger is planned.
-- The OID that this leaves in the plan makes Postgres plan it again when the table is altered.
create or replace function belay.table_of(no_row anyelement)
returns oid
language plpgsql immutable as $$
begin
  return (select typrelid from pg_type where oid = pg_typeof(no_row));
end
$$;

create or replace function belay.holds_xml(relation oid)
returns boolean
language plpgsql immutable as $$
begin
  -- A snapshot that shows the table as it was, or not at all, cannot rule it out.
  return not exists (select from pg_class where oid = relation and case when xmax = 0 then true else not belay.is_superseded(xmax) end)
    or exists (select from belay.columns(relation) where belay.xml_in(atttypid) = 'exact');
end
$$;

create or replace function belay.image_with_xml(relation oid, whole_row anyelement)
returns text
language plpgsql stable strict as $$
declare
  image text;
begin
  execute 'select ' || belay.row_text_sql(relation, '($1)') into image using whole_row;
  return image;
end
$$;

-- For a row that cannot simply be printed. SECURITY DEFINER gets it the pinned settings.
create or replace function belay.save_with_care(
  relation oid, location tid, old_writer xid, was anyelement, became anyelement, has_xml boolean)
returns tid
language plpgsql security definer as $$
begin
  return case
    when has_xml
      then belay.save_image(relation, location, old_writer, belay.image_with_xml(relation, was), belay.image_with_xml(relation, became))
    when location is not null and pg_column_size(was) > belay.large_bytes()
      then belay.save_large_update(relation, location, old_writer, was, became)
    else belay.save_image(relation, location, old_writer, textin(record_out(was)), textin(record_out(became))) end;
end
$$;

-- Postgres compiles and plans a trigger's routine anew for each table, so all that it can leave to another, it does.
-- Each SET costs every row, so it pins only the settings in which servers often differ, and reads the others.
create or replace function belay.capture_row()
returns trigger
language plpgsql security definer
set search_path = pg_catalog, pg_temp set "TimeZone" = 'UTC' set lc_monetary = 'C' set enable_seqscan = off set jit = off as $$
declare
  -- record_out, because a user's cast can take over ::text. The side that an insert or a delete lacks is null.
  saved tid := case
    when belay.setting('belay.seal') is null and not belay.is_captured() then null
    when belay.holds_xml(belay.table_of(case when false then old end)) or pg_column_size(old) > belay.large_bytes()
      or not belay.prints_as_pinned()
      then belay.save_with_care(coalesce(belay.table_of(case when false then old end), tg_relid), new.ctid, old.xmin, old, new,
        belay.holds_xml(belay.table_of(case when false then old end)))
    else belay.save_image(belay.table_of(case when false then old end), new.ctid, old.xmin,
      textin(record_out(old)), textin(record_out(new))) end;
begin
  return null;
end
$$;

-- Saves the rows of a table that is about to lose them all.
create or replace function belay.capture_table(relation oid)
returns void
language plpgsql set row_security = off as $$
declare
  step integer := coalesce(belay.note('step')::integer, 0);
  complete boolean := current_setting('transaction_isolation') in ('read committed', 'read uncommitted');
begin
  -- An older snapshot would miss rows that others have committed since, and that go all the same.
  if pg_relation_size(relation) = 0 then
    complete := true;
  elsif complete then
    begin
      execute format(
        $sql$insert into belay.image (tx, step, table_oid, cause, old_writer, old_row) select $1, $2, $3, 't', * from (%s) live$sql$,
        belay.with_rights_sql(array[relation],
          format('select t.xmin, %s from only %s t', belay.row_text_sql(relation, 't'), relation::regclass), 'writer xid, image text'))
      using belay.this_transaction(), step, relation;
    exception when insufficient_privilege then
      complete := false;
    end;
  end if;

  -- A mark without a row: it tells the proof that the table was emptied, even if it held nothing.
  insert into belay.image (tx, step, table_oid, cause)
  values (belay.this_transaction(), step, relation, case when complete then 't' else 'x' end);
end
$$;

create or replace function belay.capture_truncate()
returns trigger
language plpgsql security definer as $$
begin
  if belay.is_captured() then
    perform belay.capture_table(tg_relid);
  end if;
  return null;
end
$$;

create or replace function belay.chained_images()
returns setof belay.image
language sql stable as $$
  with recursive chain as (
    select * from belay.image where ctid = belay.setting('belay.last_image')::tid
    union all
    select i.* from chain, lateral (select * from belay.image where ctid = chain.previous offset 0) i
  )
  select * from chain where tx = belay.this_transaction()
$$;

-- This transaction's images. Under SERIALIZABLE an index scan would make agents' transactions depend on each other
-- and fail with 40001, so there they are read by following their chain, if Postgres's count shows that it is whole.
create or replace function belay.images()
returns setof belay.image
language plpgsql stable set enable_seqscan = off set jit = off as $$
declare
  this bigint := belay.this_transaction();
begin
  if current_setting('transaction_isolation') = 'serializable' then
    if (select count(*) from belay.chained_images()) = pg_stat_get_xact_tuples_inserted('belay.image'::regclass) then
      return query select * from belay.chained_images();
      return;
    end if;
  end if;
  return query select * from belay.image where tx = this;
end
$$;

-- Those since the last schema change. Earlier ones were drilled before it, while their tables were as they knew them.
create or replace function belay.open_images()
returns setof belay.image
language sql stable as $$
  select * from belay.images() where step >= (select coalesce(belay.note('first_open_step')::integer, 0))
$$;

-- The same two sets without a copy of their rows, since these are inlined. Their callers turn enable_seqscan off.
create or replace function belay.all_streamed_images()
returns setof belay.image
language sql stable as $$
  select * from belay.image
  where current_setting('transaction_isolation') <> 'serializable' and tx = (select belay.this_transaction())
  union all
  select * from belay.images() where current_setting('transaction_isolation') = 'serializable'
$$;

create or replace function belay.streamed_images()
returns setof belay.image
language sql stable as $$
  select * from belay.all_streamed_images() where step >= (select coalesce(belay.note('first_open_step')::integer, 0))
$$;
