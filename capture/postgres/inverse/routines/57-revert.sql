-- An undo as a new change, which the user's triggers see. Rows come back and go in silence, updates fire their triggers,
-- and whatever then differs from the plan is put right in silence.

-- The source of the moves that are still to be made. `planned` is null in a drill, whose plan is its own images.
create or replace function belay.moves_left_sql(planned text, rules jsonb)
returns text
language plpgsql immutable as $$
begin
  return (
    select format('select * from belay.moves_left(%%1$s, %L, %%1$s = any (%L::oid[]))', replace(planned, '%', '%%'),
      array(select key from jsonb_each(rules) where value ? 'log')));
end
$$;

create or replace function belay.fired_kinds(rules jsonb)
returns bigint[]
language plpgsql immutable as $$
begin
  return array(select jsonb_path_query(rules, '$.*.fires[*]')::bigint);
end
$$;

-- What goes before the triggers fire, so that they find the rows that they count or refer to: the rows that come back, and
-- those that go if nothing can refer to them. What only triggers wrote waits, since they may remove it themselves.
create or replace function belay.early_kinds(relations oid[], rules jsonb)
returns bigint[]
language plpgsql stable as $$
begin
  return array(
    select kind
    from unnest(belay.kinds_on(relations)) kind, belay.table_of_kind(kind) relation
    where kind <> all (belay.fired_kinds(rules)) and not coalesce(rules -> relation::text ? 'derived', false)
      and (kind % 4 = 1 or kind % 4 = 2 and not exists (select from pg_constraint where confrelid = relation and conrelid = any (relations))));
end
$$;

-- By table, this transaction's images so far: their `total`, and how many triggers `appended` or otherwise `nested`.
create or replace function belay.image_counts()
returns table (relation oid, total bigint, nested bigint, appended bigint)
language plpgsql set enable_seqscan = off set jit = off set enable_sort = off as $$
begin
  return query
    select table_oid, count(*), count(*) filter (where cause = 'n'), count(*) filter (where cause = 'n' and old_row is null)
    from belay.streamed_images()
    group by table_oid;
end
$$;

-- Makes the moves that go before the triggers fire, if they can be made yet. Returns the way that they were silenced.
create or replace function belay.make_early_moves(relations oid[], source text, rules jsonb, purpose text)
returns text
language plpgsql as $$
begin
  if purpose = 'drill' and belay.can_silence_triggers() then
    perform belay.require_constraints(relations, source, false);
  end if;
  return belay.apply_moves(belay.early_kinds(relations, rules), source, 'silenced',
    case purpose when 'drill' then 'drill-in-place' else purpose end, rules) ->> 'way';
exception
  when lock_not_available or serialization_failure or deadlock_detected then raise;
  -- A unique value may be free only after an update. The last round makes these moves instead.
  when others then return null;
end
$$;

-- Runs the rounds in which triggers fire. Returns the `rules` with what that has shown, by table the `refusals` that kept it
-- from firing, and the tables that may be `unfinished`. A drill's rules gain the stamps and logs that it finds.
create or replace function belay.fire_triggers(relations oid[], planned text, rules jsonb, policy jsonb, purpose text)
returns jsonb
language plpgsql as $$
#variable_conflict use_variable
declare
  source text := coalesce(planned, belay.moves_left_sql(null, rules));
  earlier jsonb := (select coalesce(jsonb_agg(c), '[]') from belay.image_counts() c);
  counters jsonb := (select jsonb_object_agg(r, belay.rows_counted(r)) from unnest(relations) r);
  refusals jsonb := '{}';
  finished jsonb := '{}';
  unfinished oid[] := '{}';
  written oid[] := '{}';
  fired bigint := 0;
  way text;
  relation oid;
  rule jsonb;
  outcome jsonb;
  stamps jsonb;
  seen record;
begin
  if jsonb_path_exists(rules, '$.*.comesAndGoes') then
    way := belay.make_early_moves(relations, source, rules, purpose);
  end if;

  -- The tables that triggers derived come last, and have often been put right by then.
  for relation in select r from unnest(belay.tables_of(belay.fired_kinds(rules))) r order by rules -> r::text ? 'derived', r loop
    rule := rules -> relation::text;
    begin
      outcome := belay.apply_moves(belay.texts(rule -> 'fires')::bigint[],
        case when counters -> relation::text = to_jsonb(belay.rows_counted(relation)) then source else belay.moves_left_sql(planned, rules) end,
        'fire', purpose, case purpose when 'drill' then rules else rules #- array[relation::text, 'mayBeStamps'] end);
      fired := fired + coalesce((outcome -> 'moves')::bigint, 0);
      if (outcome -> 'overridden')::boolean then
        rules := jsonb_set(rules, array[relation::text, 'corrected'], 'true');
      end if;
      stamps := belay.stamps_among(relation, outcome -> 'saw');
      if stamps <> '{}' then
        rules := jsonb_set(rules, array[relation::text, 'stamps'], coalesce(rule -> 'stamps', '{}') || stamps);
      end if;
      if (outcome -> 'as_wanted')::boolean and (outcome -> 'saw') - array(select jsonb_object_keys(stamps)) = '{}' then
        finished := finished || jsonb_build_object(relation, outcome -> 'moves');
      end if;
    exception
      when lock_not_available or serialization_failure or deadlock_detected then raise;
      when others or assert_failure then refusals := refusals || jsonb_build_object(relation, sqlerrm);
    end;
  end loop;
  if belay.anything_deferrable() then
    perform belay.fire_deferred_triggers(relations);
  end if;

  for seen in
    select r as relation, coalesce(c.total - coalesce(e.total, 0), 0) as total,
      coalesce(c.nested - coalesce(e.nested, 0), 0) as nested, coalesce(c.appended - coalesce(e.appended, 0), 0) as appended
    from (select * from belay.image_counts()) c (r, total, nested, appended)
    full join unnest(relations) r using (r)
    left join jsonb_to_recordset(earlier) e (relation oid, total bigint, nested bigint, appended bigint) on e.relation = r
  loop
    written := written || seen.relation;
    -- A table that the run never wrote can be a log, or have stamps, by its names.
    rule := coalesce(rules -> seen.relation::text,
      (belay.undo_rules(array[seen.relation], belay.own_images_sql(), belay.own_images_sql(), rules, policy) -> seen.relation::text) - '{fires,appended}'::text[], '{}');
    if seen.appended > 0 and (rule ? 'log' or purpose = 'drill' and rule ? 'appended' and seen.appended = seen.nested
      and (seen.appended >= fired or not belay.is_named_as_deed(seen.relation)))
    then
      rule := '{"log": "drill"}' || rule || jsonb_build_object('appends', seen.appended);
    elsif seen.nested > 0 and not rule ? 'log' and seen.relation <> all (relations) then
      rule := rule || '{"corrected": true}';
    end if;
    rules := rules || jsonb_build_object(seen.relation, rule);
    if finished -> seen.relation::text is distinct from to_jsonb(seen.total)
      and not (rule ? 'log' and seen.total = seen.appended and (seen.relation <> all (relations) or rule ?& '{derived,appended}'))
    then
      unfinished := unfinished || seen.relation;
    end if;
  end loop;

  if exists (
    select from belay.write_locks() l, lateral (select * from pg_class where oid = l.relation offset 0) c
    where relkind in ('r', 'f') and relpersistence <> 't' and relnamespace <> 'belay'::regnamespace and c.oid <> all (written)
      and (relkind = 'f' or belay.rows_counted(c.oid) > 0 and not belay.is_armed(c.oid)))
  then
    raise exception 'a trigger wrote to a table that has no capture';
  end if;
  return jsonb_build_object('earlyWay', way, 'refusals', refusals, 'rules', rules, 'unfinished', unfinished);
end
$$;

-- Fires the user's deferred triggers, and leaves deferred keys to be checked once all moves have been made.
create or replace function belay.fire_deferred_triggers(relations oid[])
returns void
language plpgsql as $$
declare
  statement text;
begin
  select 'set constraints ' || string_agg(distinct format('%s.%I', connamespace::regnamespace, conname), ', ') || ' immediate'
  into statement
  from pg_constraint
  where contype = 't' and condeferrable and conrelid = any (belay.deferring_tables());
  if statement is null then
    return;
  elsif belay.agent_role() is null then
    perform belay.run_as_application(statement, belay.search_path_for(relations));
  else
    perform from belay.as_agent(statement, null, null, belay.search_path_for(relations), true) t (nothing text);
  end if;
end
$$;

create or replace function belay.run_as_application(statement text, path text)
returns void
language plpgsql set search_path = pg_catalog, pg_temp set TimeZone = 'UTC' as $$
begin
  perform belay.use_application_settings(path);
  execute statement;
end
$$;

-- Makes the `planned` moves under the rules, or in a drill takes back this transaction's images. With no rules it is exact.
-- Returns the `way` of the last round and the `earlyWay` of the first,
-- the `rules`, and by table the `refusals` that kept its triggers from firing.
create or replace function belay.revert(relations oid[], planned text, rules jsonb, policy jsonb, purpose text)
returns jsonb
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
  firing oid[] := belay.tables_of(belay.fired_kinds(rules));
  outcome jsonb := jsonb_build_object('rules', rules, 'refusals', '{}'::jsonb);
  fired jsonb;
begin
  if firing <> '{}' then
    begin
      fired := belay.fire_triggers(relations, planned, rules, policy, purpose);
      perform belay.leave_kept_cells(key::oid, belay.texts(value -> 'kept')::name[]) from jsonb_each(rules) where value ? 'kept';
      if fired -> 'unfinished' = '[]' then
        return fired;
      end if;
      return fired || belay.apply_moves(belay.kinds_on(belay.texts(fired -> 'unfinished')::oid[]),
        belay.moves_left_sql(planned, fired -> 'rules'), 'silenced', purpose, fired -> 'rules');
    exception
      when lock_not_available or serialization_failure or deadlock_detected then raise;
      when others or assert_failure then
        outcome := jsonb_build_object('rules', rules, 'refusals', (select jsonb_object_agg(r, sqlerrm) from unnest(firing) r));
    end;
  end if;
  return outcome || belay.apply_moves(belay.kinds_on(relations), coalesce(planned, belay.moves_left_sql(null, rules)), 'silenced', purpose, rules);
end
$$;

-- What an action's record keeps of the rules, together with what its earlier parts have noted.
create or replace function belay.rules_to_record(rules jsonb)
returns jsonb
language plpgsql as $$
begin
  return coalesce(belay.note('rules')::jsonb, '{}') || (
    select coalesce(jsonb_object_agg(key, jsonb_strip_nulls(
      jsonb_build_object('log', value -> 'log', 'appends', value -> 'appends', 'stamps', value -> 'stamps'))), '{}')
    from jsonb_each(rules) where value ?| '{log,stamps}');
end
$$;

create or replace function belay.note_rules(rules jsonb)
returns void
language sql as $$
  select belay.set_note('rules', kept::text) from belay.rules_to_record(rules) kept where kept <> '{}'
$$;

create or replace function belay.with_rules(changes jsonb, rules jsonb)
returns jsonb
language plpgsql as $$
declare
  kept jsonb := belay.rules_to_record(rules);
begin
  if kept = '{}' or changes = '[]' then
    return changes;
  end if;
  return (select jsonb_agg(change || coalesce(kept -> (change ->> 'table'), '{}')) from jsonb_array_elements(changes) change);
end
$$;
