-- The witness: what the transaction wrote, according to sources that do not depend on the capture triggers.

create or replace function belay.rows_counted(relation oid)
returns bigint
language sql volatile as $$
  select pg_stat_get_xact_tuples_inserted(relation) + pg_stat_get_xact_tuples_updated(relation)
       + pg_stat_get_xact_tuples_deleted(relation)
$$;

-- Immutable, so that the list is read once per plan. Planner statistics are no one's data.
create or replace function belay.catalogs()
returns oid[]
language sql immutable as $$
  select array_agg(oid order by oid)
  from pg_catalog.pg_class
  where oid < 16384 and relnamespace = 11 and relkind = 'r' and relname not in ('pg_statistic', 'pg_statistic_ext_data')
$$;

-- The counters include earlier transactions until Postgres flushes them, so they are compared with a baseline.
create or replace function belay.catalog_counters()
returns jsonb
language plpgsql set search_path = pg_catalog, pg_temp as $$
begin
  return (
    select coalesce(jsonb_object_agg(catalog::regclass::text, counted), '{}')
    from (select catalog, belay.rows_counted(catalog) as counted from unnest(belay.catalogs()) catalog offset 0) c
    where counted > 0
  );
end
$$;

-- The relations that this backend has locked in order to write. `altered` means strongly enough to touch triggers.
create or replace function belay.write_locks()
returns table (relation oid, altered boolean)
language plpgsql rows 20 as $$
begin
  return query
    select l.relation, bool_or(mode <> 'RowExclusiveLock')
    from pg_lock_status() l
    where pid = pg_backend_pid() and locktype = 'relation' and l.relation >= 16384
      and mode in ('RowExclusiveLock', 'ShareRowExclusiveLock', 'ExclusiveLock', 'AccessExclusiveLock')
    group by l.relation;
end
$$;

-- Whether a row that this snapshot still shows has been replaced since, by the transaction in its xmax.
create or replace function belay.is_superseded(xmax xid)
returns boolean
language sql volatile as $$
  select case when pg_visible_in_snapshot(full_id, pg_current_snapshot()) then false
              else pg_xact_status(full_id) = 'committed' end
  from (select pg_snapshot_xmax(pg_current_snapshot())::text::bigint) snapshot (near),
    lateral (select abs(near + ((xmax::text::bigint - near + 2147483648) & 4294967295) - 2147483648)::text::xid8) wide (full_id)
$$;

-- Above READ COMMITTED, a query of the catalog shows it as it was at the snapshot, while writes go by how it is now.
-- Where the two differ, neither the layouts nor the witness could be believed.
create or replace function belay.require_current_catalog()
returns void
language plpgsql as $$
declare
  moved regclass;
begin
  select relation into moved
  from belay.write_locks()
  left join lateral (select relkind, xmax from pg_class where oid = relation offset 0) c on true
  -- pg_table_is_visible goes by the present, and is null for a table that is gone.
  where c.relkind is null and pg_table_is_visible(relation) is not null
    or c.relkind = 'r' and exists (
      select from (
        select c.xmax
        union all select xmax from pg_attribute where attrelid = relation
        union all select xmax from pg_trigger where tgrelid = relation
        union all select xmax from pg_proc where oid = 'belay.capture_row'::regproc
      ) seen (replaced_by)
      where case when replaced_by = 0 then false else belay.is_superseded(replaced_by) end)
  order by relation desc
  limit 1;
  if moved is not null then
    raise serialization_failure using
      message = format('belay: could not serialize access, because %s was defined or altered after this transaction began', moved),
      hint = 'The transaction might succeed if retried.';
  end if;
end
$$;

-- Whether Postgres's counters follow the writes to a relation. Citus sends them to other servers, and another access
-- method need not count.
create or replace function belay.is_counted(relation oid)
returns boolean
language plpgsql stable as $$
declare
  distributed boolean := false;
begin
  if to_regclass('pg_catalog.pg_dist_partition') is not null then
    execute 'select exists (select from pg_catalog.pg_dist_partition where logicalrelid = $1)' into distributed using relation;
  end if;
  return not distributed and exists (
    select from pg_class c left join pg_am am on am.oid = relam
    where c.oid = relation and (relkind not in ('r', 'm') or amhandler = 'heap_tableam_handler'::regproc));
end
$$;

-- A subtransaction that wrote had an id above its parent's, and a rollback leaves that id aborted.
create or replace function belay.has_later_abort()
returns boolean
language plpgsql as $$
declare
  id bigint := pg_current_xact_id_if_assigned()::text::bigint;
begin
  while id is not null loop
    id := id + 1;
    if pg_xact_status(id::text::xid8) = 'aborted' then
      return true;
    end if;
  end loop;
  return false;
exception when invalid_parameter_value then -- no such id has been given out yet
  return false;
end
$$;

-- Whether something accounts for counted rows that have no image. `seen` is what the gateway saw on the connection.
create or replace function belay.shows_rollback(relation oid, inserted numeric, updated numeric, deleted numeric, seen jsonb)
returns boolean
language sql as $$
  select case
    -- The counters still hold an earlier transaction.
    when seen -> 'staleCounters' = 'true' then true
    -- An upsert that loses a race inserts a row and takes it back.
    when pg_stat_get_xact_tuples_updated(relation) = updated
      and pg_stat_get_xact_tuples_inserted(relation) - inserted = pg_stat_get_xact_tuples_deleted(relation) - deleted then true
    when seen -> 'subtransactions' = 'true' then belay.has_later_abort()
    else false
  end
$$;

create or replace function belay.witness(changes jsonb, seen jsonb)
returns jsonb
language plpgsql as $$
declare
  written record;
  missed text[] := '{}';
  outside text[] := '{}';
  unarmed bigint[] := '{}';
  views oid[] := '{}';
  tampered boolean := false;
  -- An altered routine could save as many images as there were writes, and the wrong ones.
  as_installed boolean := belay.capture_is_as_installed();
  intact boolean;
  has_schema_steps boolean;
begin
  if not current_setting('track_counts')::boolean then
    missed := missed || 'track_counts is off, so nothing independent can vouch for the images'::text;
  end if;

  for written in
    select c.oid, c.relkind, c.relowner, l.altered, c.relnamespace = 'belay'::regnamespace as own, c.relfilenode <> c.oid as may_be_emptied,
           belay.rows_counted(c.oid) as counted, coalesce(inserted + updated + deleted, 0) as imaged, coalesce(emptied, false) as emptied,
           coalesce(inserted, 0) as inserted, coalesce(updated, 0) as updated, coalesce(deleted, 0) as deleted
    from belay.write_locks() l
    cross join lateral (select * from pg_class where oid = l.relation offset 0) c
    left join (
      select "table" as oid, sum(inserted) as inserted, sum(updated) as updated, sum(deleted) as deleted,
             bool_or(truncated is not null) as emptied
      from jsonb_to_recordset(changes) x ("table" oid, inserted bigint, updated bigint, deleted bigint, truncated bigint)
      group by 1
    ) images on images.oid = c.oid
    where c.relkind in ('r', 'm', 'f', 'p') and c.relpersistence <> 't'
  loop
    if written.own then
      tampered := tampered or written.altered;
      continue;
    end if;
    if written.relkind = 'f' then
      outside := outside || format('it wrote to the foreign table %s', written.oid::regclass);
    elsif written.relkind = 'm' then
      views := views || written.oid;
    elsif written.imaged = 0 and not belay.is_counted(written.oid) then
      missed := missed || format('%s keeps its rows where Postgres does not count writes, and none has an image', written.oid::regclass);
      continue;
    end if;
    -- TRUNCATE resets the counters, so under a lock that allows it their agreement shows nothing.
    continue when written.relkind in ('f', 'p', 'm') or as_installed and written.counted = written.imaged and not written.altered;

    -- The counters also hold what was rolled back. That excuses a surplus only where capture cannot have failed.
    intact := coalesce(intact, belay.is_intact());
    -- A migration locks many tables that it does not write.
    continue when intact and written.counted = 0 and written.imaged = 0 and not written.may_be_emptied;
    has_schema_steps := coalesce(has_schema_steps, belay.note('first_open_step') is not null);
    if not belay.is_armed(written.oid) then
      continue when written.counted = 0 and not belay.was_emptied(written.oid);
      missed := missed || format('%s was written without a working capture trigger', written.oid::regclass);
      -- Where arming could help: not another role's table, nor one that this transaction altered.
      if not written.altered and pg_has_role(written.relowner, 'usage') then
        unarmed := unarmed || written.oid::bigint;
      end if;
    elsif not intact then
      missed := missed || format('Belay''s routines were altered, so the images of %s cannot be trusted', written.oid::regclass);
    -- A captured schema change answers for the triggers that it touched, and any other shows in the catalog.
    elsif written.altered and not has_schema_steps
      and (written.counted <> written.imaged or belay.was_emptied(written.oid))
      and exists (select from pg_trigger where tgrelid = written.oid and tgname in ('belay_capture', 'belay_truncate') and age(xmin) <= 0) then
      missed := missed || format('the capture trigger of %s was switched while rows were written', written.oid::regclass);
    elsif written.counted < written.imaged and not written.emptied then
      missed := missed || format('%s has more images than Postgres counted writes', written.oid::regclass);
    elsif written.counted > written.imaged
      and not belay.shows_rollback(written.oid, written.inserted, written.updated, written.deleted, seen) then
      missed := missed || format('%s has fewer images than Postgres counted writes, and nothing was rolled back', written.oid::regclass);
    end if;
  end loop;

  return jsonb_build_object('intact', intact, 'missed', missed, 'unarmed', unarmed, 'outside', outside, 'tampered', tampered, 'views', views);
end
$$;

-- Whether the table was given a new, empty file in this transaction, as TRUNCATE does.
create or replace function belay.was_emptied(relation oid)
returns boolean
language sql stable as $$
  select age(xmin) <= 0 and relfilenode <> oid from pg_class where oid = relation
$$;
