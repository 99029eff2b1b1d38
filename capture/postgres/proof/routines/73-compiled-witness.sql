-- The witness of a compiled proof. It checks all that belay.prove does, but only ever says yes. Between two transactions
-- the processor's caches go cold, so its cost follows the number of plan nodes, and the gateway does the adding up.

-- Of a relation that was locked for writing, and has no image.
create or replace function belay.is_unwritten(relation oid)
returns boolean
language plpgsql as $$
begin
  return belay.rows_counted(relation) = 0 and belay.is_counted(relation)
    and exists (select from pg_class where oid = relation and relkind in ('r', 'p', 'v', 'i', 'I', 't', 'S'));
end
$$;

-- Null unless the transaction wrote to these tables and no other, and no trigger can be pending. Otherwise the rest of the
-- answer's JSON: Postgres's count for each table, and each image, which the gateway has to find equal in number.
create or replace function belay.witness_compiled(database oid, images bigint, tables oid[], row_types oid[], harmless oid[])
returns text
language plpgsql as $$
declare
  most_images constant integer := 1000;
  watched oid;
  counted bigint[];
  unseen bigint := images;
  listed bigint[];
begin
  if images not between 1 and most_images or current_setting('transaction_isolation') <> 'read committed'
    or current_setting('track_counts') <> 'on' or current_setting('session_replication_role') <> 'origin'
    or belay.note('layouts') is not null or pg_current_xact_id_if_assigned() is null
    or not has_database_privilege(database, 'temporary')
  then
    return null;
  end if;

  foreach watched in array tables loop
    if not (has_table_privilege(watched, 'select') and has_table_privilege(watched, 'insert')
      and has_table_privilege(watched, 'update') and has_table_privilege(watched, 'delete'))
      -- The drill would wait for a table that the transaction has not locked.
      or row_security_active(watched) or belay.rows_counted(watched) = 0
    then
      return null;
    end if;
    counted := counted || belay.rows_counted(watched);
    unseen := unseen - counted[cardinality(counted)];
  end loop;
  if unseen <> 0 then
    return null;
  end if;
  foreach watched in array belay.catalogs() loop
    if belay.rows_counted(watched) > 0 then
      return null;
    end if;
  end loop;

  select array(
    select array[table_oid::bigint, step, octet_length(old_row) + 2 * coalesce(omitted_bytes::bigint, 0), octet_length(new_row)]
    from belay.image where tx = belay.this_transaction())
  into listed
  where not exists (select from belay.casts_from_text(row_types))
    and not exists (
      select from pg_lock_status() l
      where pid = pg_backend_pid() and relation >= 16384 and locktype = 'relation'
        and (mode = 'RowExclusiveLock' and relation <> all (harmless) and not belay.is_unwritten(relation)
          or mode = any ('{ShareRowExclusiveLock,ExclusiveLock,AccessExclusiveLock}')));

  -- The flush is so that the next transaction's counters start from zero.
  return case when found then format(',"counted":%s,"images":%s,"signs":{"xid":"%s","tx":"%s"}}%s',
    array_to_json(counted), array_to_json(listed), pg_current_xact_id(), belay.this_transaction(), pg_stat_force_next_flush()) end;
end
$$;
