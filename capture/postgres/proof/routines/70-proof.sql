-- The proof. It runs in the agent's transaction, just before the commit.

-- Runs what the commit would run first, as the agent and under the agent's settings: deferred triggers can write.
create or replace function belay.settle()
returns boolean
language plpgsql as $$
begin
  if pg_catalog.pg_current_xact_id_if_assigned() is not null and belay.anything_deferrable() then
    set constraints all immediate;
  end if;
  return true;
end
$$;

create or replace function belay.anything_deferrable()
returns boolean
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
begin
  -- Through the constraint index, so that the cost does not grow with the number of Belay's own triggers.
  return exists (select from pg_trigger where tgconstraint > 0 and tgdeferrable and tgname <> 'belay_seal');
end
$$;

-- For the start of a subtransaction that will be rolled back. Postgres takes back a SET CONSTRAINTS only at a level that
-- has run one itself, so that of a nested level would otherwise stay in force for the agent.
create or replace function belay.save_constraint_modes()
returns void
language plpgsql as $$
begin
  set constraints belay.belay_seal deferred;
end
$$;

-- A drill in the middle of a transaction finds deferred triggers still pending, which would get in the way of ALTER TABLE
-- and be taken for the inverse's own. This fires them outside any step. The drill's rollback makes them pending again.
create or replace function belay.set_pending_aside()
returns void
language plpgsql as $$
declare
  step text := coalesce(belay.note('step'), '0');
begin
  perform belay.save_constraint_modes();
  begin
    perform belay.set_note('step', '-1');
    perform belay.fire_deferred('pg_catalog, public, pg_temp');
    perform belay.set_note('step', step);
  exception
    when lock_not_available or deadlock_detected or serialization_failure then raise;
    -- A check may well fail halfway through a transaction, and hold by its end.
    when others then null;
  end;
end
$$;

-- Runs the real inverse in a subtransaction and rolls it back. Returns its `failure`, or else what belay.revert did.
create or replace function belay.drill(relations oid[], policy jsonb, exact boolean)
returns jsonb
language plpgsql as $$
declare
  images constant text := belay.own_images_sql();
  rules jsonb := '{}';
  outcome jsonb;
begin
  begin
    if not exact then
      rules := belay.undo_rules(relations, images, images, '{}', policy);
    end if;
    if belay.has_deferrable_triggers(relations) then
      perform belay.set_pending_aside();
    else
      perform belay.save_constraint_modes();
    end if;
    outcome := belay.revert(relations, null, rules, policy, 'drill');
    raise sqlstate 'BL000';
  exception
    when sqlstate 'BL000' then null;
    -- These are about the moment, not the action, and the client knows to try again.
    when lock_not_available or serialization_failure or deadlock_detected then raise;
    when sqlstate 'P0B01' then outcome := jsonb_build_object('failure', sqlerrm);
    when others then outcome := jsonb_build_object('failure', 'running its undo failed: ' || sqlerrm);
  end;
  -- A log's row may refer to a row that has to go. That is a conflict for a person, whom --exact still gets there.
  if outcome ? 'failure' and jsonb_path_exists(rules, '$.* ? (exists(@.log) || exists(@.stamps))') then
    return belay.drill(relations, policy, true) || jsonb_build_object('rules', rules);
  -- Under triggers and stamps no generated column is compared.
  elsif not outcome ? 'failure' and rules <> '{}' and belay.may_generate_otherwise(relations) then
    return outcome || jsonb_strip_nulls(jsonb_build_object('failure', belay.drill(relations, policy, true) -> 'failure'));
  end if;
  return outcome;
end
$$;

create or replace function belay.give_way()
returns void
language plpgsql as $$
begin
  raise serialization_failure using
    message = 'belay: could not prove the undo just now, because another transaction holds a lock that the drill needs',
    hint = 'The transaction might succeed if retried.';
end
$$;

-- A drill that waited for a lock could close a deadlock whose victim is the application, and would hold up whoever queues
-- behind it. Most locks go within moments, so it looks again a few times, without standing in the queue between them.
create or replace function belay.drill_without_waiting(changes jsonb, relations oid[], policy jsonb)
returns jsonb
language plpgsql set lock_timeout = '1ms' set client_min_messages = error set work_mem = '64MB' set row_security = on as $$
declare
  lossy text := (
    select format('%I of %s', name, r::regclass) from unnest(relations) r, belay.lossy_column(r) name
    -- Without the CASE, the planner reads all the images first.
    where case when name is not null then exists (select from belay.open_images() where table_oid = r and strpos(old_row, '<') > 0) end limit 1);
  pause float8;
  outcome jsonb;
  doubt text;
begin
  if lossy is not null then
    return jsonb_build_object('failure', format('column %s holds xml inside another type, where an image loses its declaration', lossy));
  end if;
  -- Forced row security applies under the agent's own settings, unless a policy could then run its code with our rights.
  if belay.agent_role() is not null then
    if not exists (select from unnest(relations) r where row_security_active(r)) or belay.agent_has_code() then
      set local row_security = off;
    end if;
  end if;
  foreach pause in array '{0, 0.005, 0.02, 0.05, 0.1}'::float8[] loop
    perform pg_sleep(pause);
    begin
      outcome := case when belay.passes_direct_drill(changes) then '{}' else belay.drill(relations, policy, false) end;
      exit;
    exception when lock_not_available then
      null;
    end;
  end loop;
  if outcome is null then
    perform belay.give_way();
  elsif not outcome ? 'failure' then
    select belay.doubt_about_drill(relations, jsonb_object_agg("table", moves), outcome ->> 'way' = 'copy') into doubt
    from (
      select "table", sum(updated + deleted + coalesce(truncated, 0)) as moves
      from jsonb_to_recordset(changes) c ("table" oid, updated bigint, deleted bigint, truncated bigint) group by 1) counted;
  end if;
  return case when doubt is null then outcome else jsonb_build_object('failure', doubt) end;
end
$$;

-- Such a cast would be used to read a table's images back.
create or replace function belay.casts_from_text(row_types oid[])
returns setof oid
language sql stable as $$
  select casttarget from pg_cast where castsource = 'text'::regtype and casttarget = any (row_types)
$$;

-- Whether anything on these tables could make the inverse differ from simply putting the rows back.
create or replace function belay.casts_doubt(relations oid[])
returns boolean
language plpgsql stable as $$
begin
  return exists (
      select from pg_trigger
      where tgrelid = any (relations) and tgname not in ('belay_capture', 'belay_truncate') and tgenabled <> 'D'
        -- Only a drill shows which columns the user's triggers stamp, and which tables they log to.
        and (tgenabled <> 'O' or not tgisinternal or not belay.can_silence_triggers()))
    or exists (select from pg_rewrite where ev_class = any (relations))
    or belay.has_lax_checks(relations)
    or belay.may_generate_otherwise(relations)
    or exists (select from unnest(relations) r where belay.lossy_column(r) is not null)
    or belay.runs_agents_code(relations)
    or exists (select from belay.casts_from_text(array(select reltype from pg_class where oid = any (relations))));
end
$$;

-- The user's trigger functions that fired, or that the drill would fire.
create or replace function belay.trigger_functions(changes jsonb)
returns bigint[]
language plpgsql stable as $$
begin
  return array(
    select distinct tgfoid::bigint
    from jsonb_to_recordset(changes) c ("table" oid, inserted bigint, updated bigint, deleted bigint, truncated bigint),
      lateral (select * from pg_trigger where tgrelid = c."table" offset 0) t
    where not tgisinternal and tgname not in ('belay_capture', 'belay_truncate') and tgenabled <> 'D'
      and (tgenabled <> 'O'
        or tgtype & (4 * sign(inserted) + 8 * sign(deleted) + 16 * sign(updated) + 32 * num_nonnulls(truncated))::integer > 0)
  );
end
$$;

create or replace function belay.missing_privileges(relations oid[])
returns text[]
language plpgsql stable as $$
begin
  return array(
    select format('%I lacks %s on %s', current_user, privilege, relation::regclass)
    from unnest(relations) relation, unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) privilege
    where not has_table_privilege(relation, privilege)
    union all
    select format('row security hides rows of %s from %I', relation::regclass, current_user)
    from unnest(relations) relation
    where row_security_active(relation) and not belay.owns(relation)
    union all
    select format('%I may not disable the triggers of %s', current_user, relation::regclass)
    from unnest(relations) relation
    where not belay.owns(relation) and belay.has_user_triggers(array[relation]) and not belay.can_silence_triggers()
    union all
    select format('%I lacks TEMPORARY on the database', current_user)
    where not has_database_privilege(current_database(), 'temporary')
  ) || belay.agents_missing_privileges(relations);
end
$$;

-- request: drill (always, if-doubted or never); maxBytes; vetted, the trigger functions known to stay inside
-- the transaction. Others stop the drill until the gateway has looked at them. tables, for
-- belay.table_policy. firstStep, the first whose change of schema is to be reported. The rest is for belay.shows_rollback.
create or replace function belay.prove_transaction(request jsonb)
returns jsonb
language plpgsql set jit = off set plan_cache_mode = force_generic_plan as $$
declare
  session belay.session;
  changes jsonb := '[]';
  report jsonb;
  relations oid[];
  bytes numeric;
  unvetted bigint[];
  drill jsonb;
begin
  session := belay.require_session();
  -- So that the next transaction's counters start from zero.
  perform pg_stat_force_next_flush();

  if pg_current_xact_id_if_assigned() is not null then
    changes := belay.changes(session.lineage);
  end if;
  report := belay.witness(changes, request) || jsonb_build_object('catalogs', belay.catalog_counters());
  if report -> 'catalogs' ?| '{pg_proc,pg_trigger}' and not coalesce((report ->> 'intact')::boolean, belay.is_intact()) then
    report := report || '{"tampered": true}';
  end if;
  if report -> 'catalogs' ? 'pg_index' and request -> 'soFar' is distinct from 'true' then
    report := jsonb_set(report, '{missed}', (report -> 'missed') || to_jsonb(belay.index_objections(at_commit => true)));
  end if;

  select
    coalesce(array_agg(distinct "table") filter (
      where layout is not null and step >= (select coalesce(belay.note('first_open_step')::integer, 0))), '{}'),
    coalesce(sum(c.bytes), 0)
  into relations, bytes
  from jsonb_to_recordset(changes) c (step integer, "table" oid, layout uuid, bytes bigint)
  where exists (select from pg_class where oid = c."table");

  if report -> 'views' <> '[]' then
    if belay.record_refreshes(belay.texts(report -> 'views')::oid[]) then
      request := request || '{"schemaChanges": true}';
    end if;
  end if;
  if (request -> 'schemaChanges')::boolean then
    report := report || jsonb_build_object('schemaChanges', array(
      select summary || jsonb_build_object('step', step) from belay.schema_change
      where tx = belay.this_transaction() and step >= coalesce((request ->> 'firstStep')::integer, step) order by step));
  end if;

  unvetted := array(select f from unnest(belay.trigger_functions(changes)) f where not request -> 'vetted' @> to_jsonb(f));
  if relations <> '{}' and unvetted = '{}' and report -> 'missed' = '[]' and report -> 'outside' = '[]'
    and bytes <= (request -> 'maxBytes')::numeric
    and (request ->> 'drill' = 'always' or request ->> 'drill' = 'if-doubted' and belay.casts_doubt(relations))
  then
    drill := belay.drill_without_waiting(changes, relations, coalesce(request -> 'tables', '[]'));
    -- The rows before a change of schema are not drilled again at the commit.
    if (request -> 'soFar')::boolean then
      perform belay.note_rules(drill -> 'rules');
    end if;
  end if;

  -- What to ask about if the answer to the commit is lost.
  if pg_current_xact_id_if_assigned() is not null then
    report := report || jsonb_build_object(
      'signs', jsonb_build_object('xid', pg_current_xact_id()::text, 'tx', belay.this_transaction()::text));
  end if;

  return report || jsonb_build_object(
    'changes', belay.with_rules(changes, drill -> 'rules'), 'unvetted', unvetted,
    'drilled', drill is not null, 'drillFailure', drill -> 'failure', 'onCopy', drill ->> 'way' = 'copy',
    'missingPrivileges', belay.missing_privileges(relations), 'compiled', belay.offer_for(changes));
end
$$;

create or replace function belay.prove(request jsonb)
returns jsonb
language plpgsql security definer as $$
begin
  perform belay.require_gateway(request ->> 'key');
  return belay.prove_transaction(request);
end
$$;

create or replace function belay.prove_commit(request bytea)
returns bytea
language plpgsql as $$
begin
  return case when belay.settle() then belay.pack(belay.prove(belay.unpack(request))) end;
end
$$;
