-- Making one table's moves with its triggers firing.

-- Gives triggers the path, and the time zone that the application's own writes would have. The caller's SET clauses end that.
create or replace function belay.use_application_settings(path text)
returns void
language plpgsql as $$
begin
  set local TimeZone to default;
  perform pg_catalog.set_config('search_path', path, true);
end
$$;

-- A trigger on UPDATE OF a column fires whenever the SET list names it, and must not for a row in which that does not change.
-- Returns the rule with those `watched` columns, and the sets of them that the moves leave `unchanged`.
create or replace function belay.with_watched_columns(relation oid, source text, rule jsonb)
returns jsonb
language plpgsql as $$
declare
  loose name[] := belay.loose_columns(relation, rule);
  watched jsonb := (
    select jsonb_agg(attname) from belay.written_columns(relation, true)
    where attname <> all (loose) and exists (select from pg_trigger where tgrelid = relation and tgattr <> '' and (attnum = any (tgattr::int2[])
      or attnum in (select belay.oids_in(adbin::text, 'varattno')::integer from pg_attrdef where adrelid = relation and adnum = any (tgattr::int2[])))));
  unchanged jsonb;
begin
  if watched is null or belay.same_row_sql(relation, 'a', 'b') is null then
    return rule;
  end if;
  rule := rule || jsonb_build_object('watched', watched);
  execute belay.with_rights_sql(array[relation], format($sql$select coalesce(jsonb_agg(distinct %s::text), '[]') from (%s) m where %s$sql$,
    belay.unchanged_sql(relation, rule), belay.paired_sql(relation, source, true, loose), belay.kind_condition_sql(3)),
    'unchanged jsonb', array[format(source, relation)])
  into unchanged;
  return rule || jsonb_build_object('unchanged', unchanged);
end
$$;

-- Makes those kinds of move on one table with its triggers firing, as the agents' role. Returns the number of `moves`, whether
-- those were all that the table has and came out `as_wanted`, and what belay.overrides_sql `saw` of the possible stamps.
-- Where capture is off, a rule can ask that it `savesImages` itself.
create or replace function belay.fire_moves(kinds bigint[], source text, rules jsonb)
returns jsonb
language plpgsql set search_path = pg_catalog, pg_temp set TimeZone = 'UTC' as $$
declare
  relations oid[] := belay.tables_of(kinds);
  statement text := belay.inverse_sql(kinds, source, rules, '{}', true, false);
  path text := 'pg_catalog, pg_temp';
  outcome jsonb;
begin
  if statement is null then
    return '{}';
  elsif rules -> relations[1]::text ? 'savesImages' then
    statement := statement || $sql$, saved as (
      insert into belay.image (tx, step, table_oid, location, cause, old_row, new_row)
      select (select belay.this_transaction()), 0, relation, location, 's', old_row, new_row from written)$sql$;
  end if;
  statement := format($sql$%s select jsonb_build_object('moves', wanted, 'as_wanted', done = total, 'overridden', done < wanted,
    'saw', (%s)) from counted$sql$,
    statement, belay.overrides_sql(relations[1], belay.texts(rules -> relations[1]::text -> 'mayBeStamps')::name[]));
  if belay.agent_role() is null then
    path := belay.search_path_for(relations);
  else
    statement := belay.as_agent_sql(relations, statement, 'outcome jsonb', belay.sources_of(relations, source), belay.move_columns(), true);
  end if;
  perform belay.set_replication_role('origin');
  perform belay.use_application_settings(path);
  execute statement into outcome;
  return outcome;
end
$$;
