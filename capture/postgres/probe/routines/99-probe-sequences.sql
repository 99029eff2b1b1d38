-- Making setval safe. ROLLBACK does not take it back, unless the same transaction has first given the sequence a new
-- file. That is called pinning it here. It keeps others' nextval waiting, so only a sequence that goes back is pinned.

-- The value that nextval would give, if the sequence had no limits.
create or replace function belay.next_value(sequence regclass)
returns numeric
language plpgsql as $$
declare
  next_value numeric;
begin
  execute format('select last_value::numeric + case when is_called then $1 else 0 end from %s', sequence)
  into next_value using (select seqincrement from pg_sequence where seqrelid = sequence);
  return next_value;
end
$$;

-- Where these sequences stand, or with null all that last.
create or replace function belay.sequence_positions(sequences oid[])
returns jsonb
language sql as $$
  select coalesce(jsonb_object_agg(c.oid, belay.next_value(c.oid)::text), '{}')
  from pg_sequence join pg_class c on c.oid = seqrelid
  where (sequences is null or c.oid = any (sequences)) and relpersistence <> 't' and not seqcycle
    and relnamespace <> 'belay'::regnamespace and has_schema_privilege(relnamespace, 'usage') and has_table_privilege(c.oid, 'select')
$$;

create or replace function belay.may_pin(sequence regclass)
returns boolean
language sql stable as $$
  select pg_has_role(relowner, 'usage') and has_schema_privilege(relnamespace, 'usage') from pg_class where oid = sequence
$$;

create or replace function belay.pin(sequence regclass)
returns void
language plpgsql as $$
begin
  perform belay.run_own_ddl(format('alter sequence %s increment by %s', sequence, seqincrement)) from pg_sequence where seqrelid = sequence;
end
$$;

-- Puts forward again those that have fallen behind `positions`, and returns them. SQL that comes from a table can call
-- setval where no stand-in sees it.
create or replace function belay.catch_up_sequences(positions jsonb, spared oid[])
returns oid[]
language plpgsql as $$
declare
  fallen record;
  found_behind oid[] := '{}';
begin
  for fallen in
    select seqrelid, seqincrement, seqmin, seqmax, value::numeric as wanted
    from jsonb_each_text(positions) join pg_sequence on seqrelid = key::oid
    where seqrelid <> all (spared)
  loop
    continue when sign(fallen.wanted - belay.next_value(fallen.seqrelid)) <> sign(fallen.seqincrement::numeric);
    perform case when fallen.wanted - fallen.seqincrement between fallen.seqmin and fallen.seqmax
      then setval(fallen.seqrelid, (fallen.wanted - fallen.seqincrement)::bigint)
      else setval(fallen.seqrelid, fallen.wanted::bigint, false) end
    where has_sequence_privilege(fallen.seqrelid, 'update');
    found_behind := found_behind || fallen.seqrelid;
  end loop;
  return found_behind;
end
$$;

-- A stand-in leaves its notes as advisory locks, which outlast an error and a rollback.
create or replace function belay.setval_note_key(goes_back boolean)
returns integer
language sql immutable as $$
  select belay.session_lock_key() + case when goes_back then 2 else 1 end
$$;

create or replace function belay.take_setval_notes(goes_back boolean)
returns oid[]
language plpgsql as $$
declare
  noted oid[] := array(
    select objid from pg_lock_status()
    where pid = pg_backend_pid() and locktype = 'advisory' and classid = belay.setval_note_key(goes_back)::oid and objsubid = 2);
begin
  perform pg_advisory_unlock_shared(belay.setval_note_key(goes_back), sequence::integer) from unnest(noted) sequence;
  return array(select seqrelid from pg_sequence where seqrelid = any (noted));
end
$$;

-- The two routines below run among the agent's code, where the key must not be seen. They do no more than keep a
-- sequence waiting that the caller could set anyway.
create or replace function belay.pin_for_rehearsal(sequences oid[])
returns void
language plpgsql security definer as $$
begin
  if sequences <> '{}' and belay.serves_agent() then
    perform belay.pin(sequence) from unnest(sequences) sequence;
  end if;
end
$$;

create or replace function belay.note_setval(sequence regclass, wanted bigint, called boolean)
returns void
language plpgsql security definer as $$
declare
  step numeric := (select seqincrement from pg_sequence where seqrelid = sequence);
  goes_back boolean := true;
  note boolean;
begin
  if not belay.serves_agent() then
    return;
  elsif belay.may_pin(sequence) or has_table_privilege(sequence, 'select') then
    goes_back := sign(belay.next_value(sequence) - wanted - case when called then step else 0 end) = sign(step);
  end if;
  foreach note in array array[false, goes_back] loop
    -- Taken twice, a lock would have to be released twice.
    if not exists (
      select from pg_lock_status()
      where pid = pg_backend_pid() and locktype = 'advisory' and classid = belay.setval_note_key(note)::oid and objid = sequence)
    then
      perform pg_advisory_lock_shared(belay.setval_note_key(note), sequence::oid::integer);
    end if;
  end loop;
end
$$;

-- What a rehearsal calls in place of setval. It sets only a sequence whose position the rollback will take with it.
create or replace function belay.setval(sequence regclass, wanted bigint, called boolean default true)
returns bigint
language plpgsql strict set search_path = pg_catalog, pg_temp as $$
declare
  rehearsal jsonb := current_setting('belay.stand_in')::jsonb;
begin
  -- Without the right, Postgres gives its own error.
  if not has_sequence_privilege(sequence, 'update') then
    return setval(sequence, wanted, called);
  elsif (select relpersistence = 't' from pg_class where oid = sequence) then
    return wanted;
  elsif sequence::oid > (rehearsal ->> 'newest')::oid then
    return setval(sequence, wanted, called);
  elsif rehearsal -> 'takesNotes' = 'true' then
    perform belay.note_setval(sequence, wanted, called);
  end if;
  return case when rehearsal -> 'pins' ? sequence::oid::text then setval(sequence, wanted, called) else wanted end;
end
$$;

create or replace function belay.with_stand_in(code text)
returns text
language sql immutable set search_path = pg_catalog, pg_temp as $$
  select regexp_replace(code, $re$(?<![\w$."])("?pg_catalog"?\s*\.\s*)?("setval"|setval)(?=\s*(\(|/\*|--))$re$, 'belay.setval', 'gi')
$$;

-- Readies a subtransaction that will be rolled back. No other session sees the routines that it replaces.
create or replace function belay.put_in_stand_ins(request jsonb)
returns void
language plpgsql set search_path = pg_catalog, pg_temp set check_function_bodies = off as $$
declare
  routine oid;
begin
  perform set_config('belay.stand_in', jsonb_build_object(
    'pins', request -> 'pins', 'takesNotes', request -> 'takesNotes',
    'newest', (select coalesce(max(seqrelid), 0) from pg_sequence))::text, true);
  foreach routine in array belay.texts(request -> 'routines')::oid[] loop
    perform belay.run_own_ddl(belay.with_stand_in(pg_get_functiondef(routine)));
  end loop;
  perform belay.pin_for_rehearsal(belay.texts(request -> 'pins')::oid[]);
end
$$;

-- request: sql; routines, those that call setval; pins. It has the agent's rights and search path.
create or replace function belay.run_with_stand_ins(request jsonb)
returns void
language plpgsql as $$
begin
  perform belay.put_in_stand_ins(request);
  execute belay.with_stand_in(pg_catalog.jsonb_extract_path_text(request, 'sql'));
end
$$;

-- For the rehearsal of a script, so that its rollback gives back the values that it draws. Others' nextval has to wait
-- meanwhile, so this pins nothing in a database that is in use. Returns the ids of those that it pinned.
create or replace function belay.pin_unused_sequences()
returns text[]
language plpgsql as $$
declare
  sequences constant oid[] := array(
    select seqrelid from pg_sequence join pg_class c on c.oid = seqrelid
    where relpersistence <> 't' and relnamespace <> 'belay'::regnamespace and belay.may_pin(seqrelid) order by 1);
begin
  -- Each takes a place in the lock table.
  if cardinality(sequences) > 1000 or exists (
    select from pg_stat_activity
    where datname = current_database() and pid <> pg_backend_pid() and usesysid is not null and application_name !~ '^belay\M'
      and (state = 'idle' and state_change < clock_timestamp() - interval '10 s') is not true)
  then
    return '{}';
  end if;
  perform belay.pin(s) from unnest(sequences) s;
  return array(select belay.relation_id(s) from unnest(sequences) s);
exception when lock_not_available then
  return '{}';
end
$$;
