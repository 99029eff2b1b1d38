-- Which backends serve an agent. A pooler hands a backend on to the application, and may do so after the gateway was
-- killed, so the row in belay.session counts only beside a mark that the pooler's DISCARD ALL takes away. There are
-- two marks: a setting, which is cheap to read, and an advisory lock, which set_config cannot touch and others can see.

create or replace function belay.session_lock_key()
returns integer
language sql immutable as $$
  select 1650814049 -- "bela"
$$;

create or replace function belay.live_sessions()
returns setof belay.session
language sql as $$
  select * from belay.session
  where pid in (
    select pid from pg_lock_status()
    where locktype = 'advisory' and classid = belay.session_lock_key()::oid and objid = pid::oid and objsubid = 2)
$$;

create or replace function belay.serves_agent()
returns boolean
language plpgsql as $$
declare
  token text := (select s.token from belay.session s where pid = pg_backend_pid());
begin
  if token is null or token = current_setting('belay.capture', true) then
    return token is not null;
  end if;
  return exists (select from belay.live_sessions() where pid = pg_backend_pid());
end
$$;

-- The triggers' WHEN asks only whether belay.capture is defined, and nothing can undefine a setting.
create or replace function belay.mark_session(request jsonb)
returns jsonb
language plpgsql security definer as $$
begin
  perform belay.require_gateway(request ->> 'key');
  perform set_config('belay.capture', token, false), pg_advisory_lock_shared(belay.session_lock_key(), pid)
  from belay.session
  where pid = pg_backend_pid();
  return 'null';
end
$$;

-- Tells this server from a copy of it, should a commit's answer be lost. Null on a standby, and where a host will not say.
-- A WAL file's name begins with the timeline. pg_control has a promoted standby's only after its next checkpoint.
create or replace function belay.server_identity()
returns jsonb
language plpgsql as $$
begin
  return jsonb_build_object(
    'history', concat_ws('/',
      (pg_control_system()).system_identifier, left(pg_walfile_name(pg_current_wal_lsn()), 8), to_regclass('belay.action')::oid),
    'flushed', pg_wal_lsn_diff(pg_current_wal_flush_lsn(), '0/0')::text,
    'pid', pg_backend_pid());
exception when others then
  return null;
end
$$;

create or replace function belay.attach(request jsonb, started_at timestamptz)
returns jsonb
language plpgsql security definer as $$
begin
  perform belay.require_gateway(request ->> 'key');
  perform set_config('belay.own_write', 'yes', true), set_config('synchronous_commit', 'off', true);
  perform set_config('transaction_timeout', '0', true) where current_setting('transaction_timeout', true) is not null;

  insert into belay.run
  select id, name, parent, "createdAt"
  from jsonb_to_recordset(request -> 'runs') r (id text, name text, parent text, "createdAt" timestamptz)
  on conflict do nothing;

  delete from belay.session where pid = pg_backend_pid();
  insert into belay.session (pid, started_at, run, guarantee, lineage, retention)
  values (pg_backend_pid(), started_at, request ->> 'run', (request -> 'guarantee')::boolean, belay.lineage(),
    make_interval(secs => (request ->> 'retentionMs')::float8 / 1000));
  perform belay.mark_session(request);
  -- A pooled backend may still be counting its last client's writes.
  perform pg_stat_force_next_flush();
  return jsonb_build_object('backendPid', pg_backend_pid(), 'server', belay.server_identity(), 'routines', jsonb_build_object(
    'prove', 'belay.prove_commit'::regproc::oid::bigint, 'record', 'belay.record_commit'::regproc::oid::bigint,
    'describe', 'belay.describe_packed'::regproc::oid::bigint, 'rehearse', 'belay.rehearse'::regproc::oid::bigint,
    'schema', 'belay.schema_call_packed'::regproc::oid::bigint)
    -- The compiled proofs go by their stamps.
    || (select coalesce(jsonb_object_agg(offer ->> 'stamp', routine::bigint), '{}') from belay.vouched_proofs()));
end
$$;

-- Why a write on this connection would get no image, or null. `pid` is the backend that the gateway attached.
create or replace function belay.capture_fault(request jsonb)
returns jsonb
language plpgsql security definer as $$
begin
  perform belay.require_gateway(request ->> 'key');
  return coalesce(to_jsonb(case
    when pg_backend_pid() <> (request -> 'pid')::integer then
      'a pooler has moved this connection to another backend, as one in transaction mode does'
    when current_setting('belay.capture', true) is null or not belay.serves_agent() then
      'its backend is no longer tied to the run, as happens when a pooler resets it between transactions'
    when not belay.capture_is_as_installed() and not belay.is_intact() then
      'Belay''s routines in this database have been altered'
  end), 'null');
end
$$;

-- A row that was denied its image took the session's row with it, so that row vouches for the whole transaction.
create or replace function belay.require_session()
returns belay.session
language plpgsql as $$
declare
  session belay.session;
begin
  select * into session from belay.session where pid = pg_backend_pid() and current_setting('belay.capture', true) is not null;
  if not found then
    perform belay.refuse(
      'the transaction did not commit, because capture was switched off while it ran',
      'Connect again and send it again. Belay may have been upgraded, or a statement may have cleared the session''s settings and locks.');
  end if;
  return session;
end
$$;
