-- An undo as a new change, which the user's triggers see. Rows come back and go in silence, updates fire their triggers,
-- and whatever then differs from the plan is put right in silence.

-- The source of the moves that are still to be made. `planned` is null in a drill, whose plan is its own images.
create or replace function belay.moves_left_sql(planned text, rules jsonb)
returns text
language sql immutable as $$
  select format('select * from belay.moves_left(%%1$s, %L, %%1$s = any (%L::oid[]))', replace(planned, '%', '%%'),
    array(select key from jsonb_each(rules) where value ? 'log'))
$$;

create or replace function belay.fired_kinds(rules jsonb)
returns bigint[]
language sql immutable as $$
  select array(select jsonb_path_query(rules, '$.*.fires[*]')::bigint)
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

create or replace function belay.written_tables()
returns oid[]
language plpgsql set enable_seqscan = off as $$
begin
  return array(select distinct table_oid from belay.streamed_images());
end
$$;

-- Runs the rounds in which triggers fire. Returns the `rules` as they are afterwards, and by table why it did not fire.
create or replace function belay.fire_triggers(relations oid[], planned text, rules jsonb, policy jsonb, purpose text)
returns jsonb
language plpgsql as $$
declare
  source text := coalesce(planned, belay.moves_left_sql(null, rules));
  step integer := coalesce(belay.note('step')::integer, 0);
  first_image bigint := belay.count_images();
  refusals jsonb := '{}';
  way text;
  relation oid;
  strangers oid[];
  own_writes text := belay.own_images_sql('step = ' || step);
begin
  begin
    if purpose = 'drill' and belay.can_silence_triggers() then
      perform belay.require_constraints(relations, source, false);
    end if;
    way := belay.apply_moves(belay.early_kinds(relations, rules), source, 'silenced',
      case purpose when 'drill' then 'drill-in-place' else purpose end, rules);
  exception
    when lock_not_available or serialization_failure or deadlock_detected then raise;
    -- A unique value may be free only after an update. The last round makes these moves instead.
    when others then null;
  end;

  -- The tables that triggers derived come last, and have often been put right by then.
  for relation in select r from unnest(belay.tables_of(belay.fired_kinds(rules))) r order by rules -> r::text ? 'derived', r loop
    begin
      perform belay.apply_moves(belay.fired_kinds(jsonb_build_object(relation, rules -> relation::text)),
        case when belay.count_images() = first_image then source else belay.moves_left_sql(planned, rules) end, 'fire', purpose, rules);
    exception
      when lock_not_available or serialization_failure or deadlock_detected then raise;
      when others or assert_failure then refusals := refusals || jsonb_build_object(relation, sqlerrm);
    end;
  end loop;

  if belay.anything_deferrable() then
    perform belay.fire_deferred_triggers(relations);
  end if;
  if exists (
    select from belay.write_locks() l join pg_class c on c.oid = l.relation
    where relkind in ('r', 'f') and relpersistence <> 't' and relnamespace <> 'belay'::regnamespace
      and (relkind = 'f' or belay.rows_counted(c.oid) > 0 and not belay.is_armed(c.oid)))
  then
    raise exception 'a trigger wrote to a table that has no capture';
  end if;

  -- Tables that the run never wrote can be logs, or have stamps, by their names.
  strangers := array(select r from unnest(belay.written_tables()) r where not rules ? r::text);
  rules := rules || (
    select coalesce(jsonb_object_agg(key, value - 'fires' - 'appended'), '{}')
    from jsonb_each(belay.undo_rules(strangers, own_writes, own_writes, rules, policy)));
  return jsonb_build_object('earlyWay', way, 'refusals', refusals,
    'rules', case when purpose = 'drill' then belay.learn_rules(rules, step) else rules end);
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
  where contype = 't' and condeferrable and conrelid = any (belay.written_tables());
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
      return fired || jsonb_build_object('way', belay.apply_moves(
        belay.kinds_on(array(select unnest(relations) union select unnest(belay.written_tables()))),
        belay.moves_left_sql(planned, fired -> 'rules'), 'silenced', purpose, fired -> 'rules'));
    exception
      when lock_not_available or serialization_failure or deadlock_detected then raise;
      when others or assert_failure then
        outcome := jsonb_build_object('rules', rules, 'refusals', (select jsonb_object_agg(r, sqlerrm) from unnest(firing) r));
    end;
  end if;
  return outcome || jsonb_build_object('way',
    belay.apply_moves(belay.kinds_on(relations), coalesce(planned, belay.moves_left_sql(null, rules)), 'silenced', purpose, rules));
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
