-- Steps and the record of an action.

create or replace function belay.require_gateway(key text)
returns void
language plpgsql stable as $$
begin
  if not exists (select from belay.gateway where key_digest = sha256(key::bytea)) then
    perform belay.refuse('this routine is for the gateway alone', 'If the gateway sent it, connect again.');
  end if;
end
$$;

-- What the transaction did to each table in each step, with the layout that reads those images.
-- The writer's own lock keeps others from changing a table's columns, so the layout can be read this late.
create or replace function belay.changes(lineage text)
returns jsonb
language plpgsql set enable_seqscan = off set enable_sort = off set jit = off as $$
declare
  noted jsonb := coalesce(belay.note('layouts')::jsonb, '{}');
begin
  if current_setting('transaction_isolation') in ('repeatable read', 'serializable') then
    perform belay.require_current_catalog();
  end if;
  return (
    select coalesce(jsonb_agg(
      to_jsonb(counted) || coalesce(noted -> concat(step, '/', "table"), belay.table_facts("table"::oid, lineage))), '[]')
    from (
      select
        step,
        table_oid::bigint as "table",
        count(*) filter (where old_row is null and new_row is not null) as inserted,
        count(*) filter (where old_row is not null and new_row is not null) as updated,
        count(*) filter (where old_row is not null and new_row is null and cause <> 't') as deleted,
        case when bool_or(cause in ('t', 'x')) then count(old_row) filter (where cause = 't') end as truncated,
        bool_or(cause = 'x') as incomplete,
        -- Omitted values count, since the drill and the undo work on whole rows.
        coalesce(sum(octet_length(old_row)), 0) + coalesce(sum(octet_length(new_row)), 0) + 2 * coalesce(sum(omitted_bytes), 0) as bytes
      from belay.all_streamed_images()
      group by step, table_oid
    ) counted
  );
end
$$;

create or replace function belay.table_facts(relation oid, lineage text)
returns jsonb
language plpgsql as $$
declare
  layout uuid := belay.save_layout(relation, lineage);
begin
  return coalesce(
    (select jsonb_build_object('layout', layout, 'schema', nspname, 'name', relname, 'parents', belay.parents(c.oid))
     from pg_class c
     join pg_namespace n on n.oid = c.relnamespace
     where c.oid = relation),
    jsonb_build_object('layout', null, 'schema', null, 'name', 'a dropped table', 'parents', '[]'::jsonb));
end
$$;

-- Called before a statement that may change columns, while the images so far can still be described.
create or replace function belay.note_layouts_so_far()
returns void
language plpgsql as $$
begin
  if pg_stat_get_xact_tuples_inserted('belay.image'::regclass) > 0 or current_setting('track_counts') <> 'on' then
    perform belay.set_note('layouts', jsonb_object_agg(
      concat(change ->> 'step', '/', change ->> 'table'),
      change - '{step,table,inserted,updated,deleted,truncated,incomplete,bytes}'::text[])::text)
    from jsonb_array_elements(belay.changes(belay.lineage())) change;
  end if;
end
$$;

create or replace function belay.note_layouts(request jsonb)
returns jsonb
language plpgsql security definer as $$
begin
  perform belay.require_gateway(request ->> 'key');
  if pg_current_xact_id_if_assigned() is not null then
    perform belay.note_layouts_so_far();
  end if;
  return 'null';
end
$$;

create or replace function belay.save_action(run text, changes jsonb, record jsonb, reverses bigint[])
returns bigint
language plpgsql set enable_seqscan = off set jit = off as $$
declare
  this bigint := belay.this_transaction();
  hint tid := belay.seal_location();
  state text := 'kept';
  retention interval := (select s.retention from belay.session s where pid = pg_backend_pid());
begin
  -- An undo's images last as long as those of what it took back were meant to, and a concurrent index, which is also
  -- recorded on a connection of Belay's own, as long as its run's.
  if reverses is not null or retention is null then
    retention := coalesce(
      (select max(expires_at - at) from belay.action where tx = any (save_action.reverses)),
      retention,
      (select max(s.retention) from belay.session s where s.run = save_action.run));
  end if;
  if changes = '[]' then
    state := coalesce((select state from belay.schema_change where tx = this and inverse is not null limit 1), 'none');
  end if;
  -- A later write arms a new seal.
  delete from belay.seal where ctid = hint;

  -- A second call means that rows were written after the first, so the earlier proof no longer covers the action.
  -- What it found wrong still stands. An upsert would fire the table's guard at every commit.
  if pg_stat_get_xact_tuples_inserted('belay.action'::regclass) > 0 or current_setting('track_counts') <> 'on' then
    if exists (select from belay.action where tx = this) then
      perform set_config('belay.own_write', 'yes', true);
      update belay.action a
      set changes = save_action.changes, record = coalesce(save_action.record, a.record || '{"outrun": true}'), images = state
      where tx = this;
      perform set_config('belay.own_write', '', true);
      return this;
    end if;
  end if;
  insert into belay.action (tx, run, changes, record, reverses, images, expires_at)
  values (this, run, changes, record, reverses, state, clock_timestamp() + retention);
  return this;
end
$$;

-- Returns the transaction, as a JSON string.
create or replace function belay.record_commit(request bytea)
returns bytea
language plpgsql security definer set plan_cache_mode = force_generic_plan as $$
declare
  asked jsonb := belay.unpack(request);
  run text := asked ->> 'run';
begin
  perform belay.require_gateway(asked ->> 'key');
  if run is null then
    run := (select s.run from belay.session s where pid = pg_backend_pid());
  end if;
  return convert_to('"' || belay.save_action(run, asked -> 'changes', asked -> 'record', null) || '"', 'UTF8');
end
$$;

create or replace function belay.begin_step(request jsonb)
returns jsonb
language plpgsql security definer as $$
begin
  perform belay.require_gateway(request ->> 'key');
  perform belay.set_note('step', request ->> 'step');
  return 'null';
end
$$;

-- SQL that does what a message without any would: a FunctionCall, or a Bind of a statement that PREPARE made.
create or replace function belay.source_of(request jsonb)
returns jsonb
language sql stable set search_path = pg_catalog, pg_temp as $$
  select coalesce(
    (select to_jsonb(format('select %s.%I(%s)', pronamespace::regnamespace, proname,
       (select string_agg('null', ', ') from unnest(proargtypes))))
     from pg_proc where oid = (request ->> 'function')::oid),
    (select to_jsonb(format('execute %I', name)) from pg_prepared_statements where name = request ->> 'statement'),
    'null')
$$;
