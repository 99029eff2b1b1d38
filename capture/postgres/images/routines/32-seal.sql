-- The seal keeps images from committing unrecorded. It is a row of belay.seal whose deferred trigger has yet to fire.

-- Where this transaction put its last seal. Only a hint: whoever changes the setting causes a second seal, no more.
create or replace function belay.seal_location()
returns tid
language sql as $$
  select case when split_part(current_setting('belay.seal', true), ' ', 1) = pg_current_xact_id()::text
    then split_part(current_setting('belay.seal', true), ' ', 2)::tid end
$$;

create or replace function belay.arm_seal()
returns void
language plpgsql as $$
declare
  location tid;
  hint text := current_setting('belay.seal', true);
begin
  insert into belay.seal (probe) values (false) returning ctid into location;
  -- Under SET CONSTRAINTS ALL IMMEDIATE it has fired by now, and has been replaced.
  if hint is not distinct from current_setting('belay.seal', true) then
    hint := set_config('belay.seal', concat(pg_current_xact_id(), ' ', location), true);
  end if;
end
$$;

-- Whether this transaction's writes get images. If so, its seal is armed from here on.
create or replace function belay.is_captured()
returns boolean
language plpgsql as $$
declare
  location tid := belay.seal_location();
begin
  if location is not null then
    perform from belay.seal where ctid = location;
    if found then
      return true;
    end if;
  end if;
  if belay.serves_agent() then
    perform belay.arm_seal();
    return true;
  end if;
  -- A pooler has given this backend to someone else. With the row gone, their next write is let go more quickly.
  if exists (select from belay.session where pid = pg_backend_pid()) then
    delete from belay.session where pid = pg_backend_pid();
  end if;
  return false;
end
$$;

-- Turns capture on for one transaction of Belay's own.
create or replace function belay.begin_capture()
returns void
language sql as $$
  select set_config('belay.capture', 'own', true);
  select belay.arm_seal()
$$;

create or replace function belay.images_in(changes jsonb)
returns numeric
language sql immutable as $$
  select coalesce(sum(inserted + updated + deleted + coalesce(truncated + 1, 0)), 0)
  from jsonb_to_recordset(changes) c (inserted bigint, updated bigint, deleted bigint, truncated bigint)
$$;

-- Fires at the commit. It catches what the gateway could not get in front of: a COMMIT inside a procedure, a
-- WITH HOLD cursor, a write that was taken for a read.
create or replace function belay.check_seal()
returns trigger
language plpgsql security definer set enable_seqscan = off set jit = off as $$
declare
  latest tid := belay.seal_location();
  session belay.session;
  written jsonb;
begin
  delete from belay.seal where ctid = new.ctid;
  if not found then
    return null;
  elsif new.probe then
    perform set_config('belay.probe_fired', 'yes', true);
    return null;
  -- RESET ALL makes the next write arm a second seal. Only the last one acts, or it would spoil the other's probe.
  elsif exists (select from belay.seal where ctid = latest and not probe) then
    return null;
  end if;

  -- SET CONSTRAINTS ALL IMMEDIATE fires the seal early. Then, and only then, a new row's trigger fires at once.
  perform set_config('belay.probe_fired', '', true);
  insert into belay.seal (probe) values (true);
  if belay.setting('belay.probe_fired') is not null then
    set constraints belay.belay_seal deferred;
    perform belay.arm_seal();
    return null;
  end if;

  select * into session from belay.session where pid = pg_backend_pid();
  written := belay.changes(coalesce(session.lineage, belay.lineage()));
  if written = '[]' and belay.note('held') is null
    or exists (select from belay.action where tx = belay.this_transaction() and belay.images_in(changes) = belay.images_in(written))
  then
    return null;
  end if;
  -- What the gateway has judged keeps that verdict.
  if session.seal_request is not null and belay.note('held') is null
    and not exists (select from belay.action where tx = belay.this_transaction() and not record ? 'sealProof')
  then
    perform belay.prove_at_seal(session.run, session.seal_request);
    return null;
  end if;
  if session.guarantee is not false or belay.note('held') is not null then
    perform belay.refuse(
      'the transaction did not commit, because it wrote rows at a point where no proof could run first',
      'Send the writes as plain statements in a transaction, or ask a person to make this change.');
  end if;
  perform belay.save_action(session.run, written, null, null), pg_stat_force_next_flush();
  return null;
end
$$;

-- Stops an agent's script that loops over every table. Belay's own routines say that it is them.
create or replace function belay.guard()
returns trigger
language plpgsql security definer as $$
begin
  if belay.setting('belay.own_write') is null and belay.serves_agent() then
    perform belay.refuse(
      format('%s of belay.%s did not run, because no run may change schema belay', tg_op, tg_table_name),
      'Leave schema belay out of the statement.');
  end if;
  return null;
end
$$;
