-- Putting the capture triggers on users' tables.

-- A trigger's WHEN. Printing it as SQL would wait for a lock on the table.
create or replace function belay.condition_in(tree pg_node_tree)
returns text
language sql immutable as $$
  select regexp_replace(tree::text, ':location -?[0-9]+', '', 'g')
$$;

create or replace function belay.is_armed(relation oid)
returns boolean
language plpgsql stable set enable_seqscan = off set jit = off as $$
begin
  return (
    select count(*) = 2
    from pg_trigger
    where tgrelid = relation and tgenabled = 'A' and tgattr = ''::int2vector
      and belay.condition_in(tgqual) = (
        select belay.condition_in(tgqual) from pg_trigger where tgrelid = 'belay.image'::regclass and tgname = 'belay_guard')
      and (tgname, tgfoid, tgtype) in (
        ('belay_capture', 'belay.capture_row'::regproc, 29),         -- after each row inserted, updated or deleted
        ('belay_truncate', 'belay.capture_truncate'::regproc, 34))); -- before truncate
end
$$;

-- Tables that store rows. A partitioned parent has none, and its triggers would be cloned onto its partitions.
create or replace function belay.user_tables()
returns setof pg_class
language sql stable as $$
  select * from pg_class
  where relkind = 'r' and relpersistence <> 't' and oid >= 16384
    and relnamespace not in ('belay'::regnamespace, 'information_schema'::regnamespace, 'pg_catalog'::regnamespace)
$$;

create or replace function belay.arm(relation oid, identity bigint default null)
returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
  -- The gateway defines this setting at start-up, and nothing can make it null again. Others' traffic skips the call.
  through_gateway constant text := $sql$current_setting('belay.capture', true) is not null$sql$;
begin
  identity := coalesce(
    identity,
    belay.identity_of(relation),
    (select l.relation from belay.layout l where l.table_oid = arm.relation and l.lineage = belay.lineage() limit 1),
    ('x' || left(md5(gen_random_uuid()::text), 13))::bit(52)::bigint);

  -- ALWAYS, so that session_replication_role does not switch capture off.
  perform belay.run_own_ddl(format(
    'create or replace trigger belay_capture after insert or update or delete on %1$s
     for each row when (%2$s) execute function belay.capture_row(%3$L);
     create or replace trigger belay_truncate before truncate on %1$s
     for each statement when (%2$s) execute function belay.capture_truncate();
     alter table only %1$s enable always trigger belay_capture, enable always trigger belay_truncate',
    relation::regclass, through_gateway, identity));
end
$$;
