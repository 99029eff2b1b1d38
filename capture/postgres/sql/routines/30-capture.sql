-- The triggers that save images, and the seal that keeps them from committing unrecorded.

create or replace function belay.save_image(relation oid, location tid, old_row text, new_row text)
returns tid
language plpgsql as $$
declare
  -- Worked out here, not in the INSERT, whose expressions Postgres would set up or even plan anew for every row.
  this bigint := belay.this_transaction();
  step integer := coalesce(belay.note('belay.step')::integer, 0);
  cause "char" := case when pg_trigger_depth() > 1 then 'n'::"char" else 's'::"char" end;
  saved tid;
begin
  if current_setting('transaction_isolation') <> 'serializable' then
    insert into belay.image (tx, step, table_oid, location, cause, old_row, new_row)
    values (this, step, relation, location, cause, old_row, new_row);
  else
    saved := belay.note('belay.last_image');
    insert into belay.image (tx, step, table_oid, location, previous, cause, old_row, new_row)
    values (this, step, relation, location, saved, cause, old_row, new_row)
    returning ctid into saved;
    perform set_config('belay.last_image', saved::text, true);
  end if;
  if belay.note('belay.seal') is distinct from 'armed' then
    perform belay.arm_seal();
  end if;
  return saved;
end
$$;

-- Postgres compiles and plans a trigger's routine anew for each table, so all that it can leave to another, it does.
create or replace function belay.capture_row()
returns trigger
language plpgsql security definer as $$
declare
  -- record_out, because a user's cast can take over ::text. The side that an insert or a delete lacks is null.
  saved tid := belay.save_image(tg_relid, new.ctid, textin(record_out(old)), textin(record_out(new)));
begin
  return null;
end
$$;

-- Saves the rows of a table that is about to lose them all.
create or replace function belay.capture_table(relation oid)
returns void
language plpgsql set row_security = off as $$
declare
  step integer := coalesce(belay.note('belay.step')::integer, 0);
  complete boolean := current_setting('transaction_isolation') in ('read committed', 'read uncommitted');
begin
  -- An older snapshot would miss rows that others have committed since, and that go all the same.
  if complete then
    begin
      execute format(
        $sql$insert into belay.image (tx, step, table_oid, cause, old_row) select $1, $2, $3, 't', %s from only %s t$sql$,
        belay.row_text_sql(relation, 't'), relation::regclass)
      using belay.this_transaction(), step, relation;
    exception when insufficient_privilege then
      complete := false;
    end;
  end if;

  -- A mark without a row: it tells the proof that the table was emptied, even if it held nothing.
  insert into belay.image (tx, step, table_oid, cause)
  values (belay.this_transaction(), step, relation, case when complete then 't' else 'x' end);
  if belay.note('belay.seal') is distinct from 'armed' then
    perform belay.arm_seal();
  end if;
end
$$;

create or replace function belay.capture_truncate()
returns trigger
language plpgsql security definer as $$
begin
  perform belay.capture_table(tg_relid);
  return null;
end
$$;

create or replace function belay.chained_images()
returns setof belay.image
language sql stable as $$
  with recursive chain as (
    select * from belay.image where ctid = belay.note('belay.last_image')::tid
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
  select * from belay.images() where step >= coalesce(belay.note('belay.first_open_step')::integer, 0)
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
  select * from belay.all_streamed_images() where step >= (select coalesce(belay.note('belay.first_open_step')::integer, 0))
$$;

create or replace function belay.arm_seal()
returns void
language plpgsql as $$
declare
  armed text := set_config('belay.seal', 'armed', true);
  token text := set_config('belay.seal_token', timestamptz_send(clock_timestamp())::text, true);
begin
  insert into belay.seal (probe, token) values (false, token);
end
$$;

-- Fires at the commit. It catches what the gateway could not get in front of: a COMMIT inside a procedure, a
-- WITH HOLD cursor, a write that was taken for a read.
create or replace function belay.check_seal()
returns trigger
language plpgsql security definer as $$
declare
  session belay.session;
begin
  if new.probe then
    perform set_config('belay.probe_fired', 'yes', true);
    return null;
  end if;
  -- RESET ALL makes the next write arm a second seal. Only the last one acts, or it would spoil the other's probe.
  if belay.note('belay.seal') = 'recorded' or new.token <> belay.note('belay.seal_token') then
    return null;
  end if;

  -- SET CONSTRAINTS ALL IMMEDIATE fires the seal early. Then, and only then, a new row's trigger fires at once.
  perform set_config('belay.probe_fired', '', true);
  insert into belay.seal (probe) values (true);
  if belay.note('belay.probe_fired') is not null then
    set constraints belay.belay_seal deferred;
    perform belay.arm_seal();
    return null;
  end if;

  select * into session from belay.session where pid = pg_backend_pid();
  if session.guarantee is not false or belay.is_held() then
    perform belay.refuse(
      'the transaction did not commit, because it wrote rows at a point where no proof could run first',
      'Send the writes as plain statements in a transaction, or ask a person to make this change.');
  end if;
  perform belay.save_action(session.run, belay.changes(session.lineage), null, null);
  return null;
end
$$;

-- Stops scripts that loop over every table. Belay's own routines say that it is them.
create or replace function belay.guard()
returns trigger
language plpgsql set search_path = pg_catalog, pg_temp as $$
begin
  if nullif(current_setting('belay.own_write', true), '') is null then
    raise insufficient_privilege using
      message = format('belay: blocked: %s of belay.%s did not run, because no run may change schema belay', tg_op, tg_table_name),
      hint = 'Leave schema belay out of the statement.';
  end if;
  return null;
end
$$;
