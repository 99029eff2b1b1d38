-- What an undo takes for a log or a stamp, and whose triggers it fires. A wrong guess loses data, so each is narrow.
--
-- The rules are JSON, by the table's OID:
--   log:       why the rows that triggers append to it stay: 'policy', 'drill' or 'name'
--   stamps:    by column, why it marks a row as modified: 'policy', 'trigger' or 'name'
--   untouched: columns that the undo does not write, and that its triggers may
--   fires:     the kinds of move that are made with triggers firing
--   derived:   only triggers wrote it
--   fixedStamps: the policy has named all its stamps
--   appended:  triggers added rows to it, and changed none

-- What the policy file's `tables` says of a table, or of its parents. A later entry overrides an earlier one.
create or replace function belay.table_policy(relation oid, policy jsonb)
returns jsonb
language plpgsql stable as $$
begin
  return (
    select coalesce(jsonb_object_agg(key, value order by n), '{}')
    from jsonb_array_elements(policy) with ordinality e (entry, n), jsonb_each(entry)
    where exists (
      select from pg_class c join pg_namespace s on s.oid = relnamespace
      where c.oid = any (relation || array(select belay.ancestors(relation)))
        and relname ~ (entry ->> 'name') and nspname ~ coalesce(entry ->> 'schema', '')));
end
$$;

create or replace function belay.is_named_as_log(relation oid)
returns boolean
language sql stable as $$
  select exists (
    select from pg_class
    where oid = any (relation || array(select belay.ancestors(relation)))
      and (relname ~* 'audit|history|outbox|_logs?$' or relname ~ '[a-z]Logs?$'))
$$;

create or replace function belay.is_named_as_stamp(name name)
returns boolean
language sql immutable as $$
  select replace(lower(name), '_', '') ~ '^((last)?(updated|modified)(at|on)|last(update|updated|modified)|lockversion)$'
$$;

-- The columns that could be stamps: times and whole numbers that no key, reference or partition goes by.
create or replace function belay.possible_stamps(relation oid)
returns table (name name, is_time boolean)
language plpgsql stable as $$
begin
  return query
    select attname, base in ('timestamp'::regtype, 'timestamptz'::regtype)
    from belay.written_columns(relation, true), belay.base_type(atttypid) base
    where base = any ('{timestamp, timestamptz, int2, int4, int8}'::regtype[]::oid[])
      and replace(lower(attname), '_', '') !~ '^(deleted|cancell?ed)(at|on)$'
      and attname not in (select k.name from belay.key_columns(relation) k)
      and not exists (select from pg_constraint where conrelid = relation and contype = 'f' and attnum = any (conkey))
      and attname not in (
        select unnest(belay.column_names(partrelid, partattrs::int2[]))
        from pg_partitioned_table where partrelid in (select belay.ancestors(relation)));
end
$$;

-- By column, an aggregate over the updates that `images` gives as (at, old_row, new_row). In `for_times` and `for_numbers`,
-- %1$s is the column's old value and %2$s its new one.
create or replace function belay.survey_columns(relation oid, names name[], images text, for_times text, for_numbers text)
returns jsonb
language plpgsql as $$
declare
  statement text;
  answers jsonb;
begin
  select format(
    'select jsonb_object(%L::text[], array[%s]::text[])
     from (select at, old_row::%s as was, new_row::%3$s as became from (%s) i where old_row is not null and new_row is not null offset 0) i',
    array_agg(name), string_agg(format(case when is_time then for_times else for_numbers end,
      format('(was).%I', name), format('(became).%I', name)), ', '), relation::regclass, images)
  into statement
  from belay.possible_stamps(relation)
  where name = any (names)
  having count(*) > 0;
  if statement is not null then
    execute belay.with_rights_sql(array[relation], statement, 'answers jsonb', array[images], 'at timestamptz, old_row text, new_row text')
    into answers;
  end if;
  return coalesce(answers, '{}');
-- Images that cannot be read are reported by whoever reads them next.
exception when data_exception or integrity_constraint_violation or insufficient_privilege then
  return '{}';
end
$$;

-- By column: 'true' if updates only ever moved it forward, a time to about then; 'false' if not; null if none changed it.
-- A day covers any time zone, and an hour a transaction that began before the one that it waited for.
create or replace function belay.moved_forward(relation oid, names name[], images text)
returns jsonb
language sql as $$
  select belay.survey_columns(relation, names, images,
    $sql$bool_and((%2$s between at - interval '1 day' and at + interval '1 day' and (%2$s > %1$s - interval '1 hour') is not false) is true)
      filter (where %1$s is distinct from %2$s)$sql$,
    'bool_and(%2$s is not null and (%2$s > %1$s) is not false) filter (where %1$s is distinct from %2$s)')
$$;

-- The rules for taking back some images. Both sources have %s for a table's OID: `writes` gives (nested, old_row, new_row),
-- and `updates` gives (at, old_row, new_row) in the table's present layout. `recorded` has, by table, the `log` and `stamps`
-- that drills found.
create or replace function belay.undo_rules(relations oid[], writes text, updates text, recorded jsonb, policy jsonb)
returns jsonb
language plpgsql set enable_seqscan = off as $$
declare
  rules jsonb := '{}';
  relation oid;
  told jsonb;
  seen record;
  fires bigint[];
  guessed jsonb;
  forward jsonb;
begin
  if recorded = '{}' and policy = '[]' and not exists (select from belay.set_off_by(belay.kinds_on(relations)))
    and not exists (select from unnest(relations) r where belay.is_named_as_log(r))
    and not exists (select from unnest(relations) r, belay.columns(r) where belay.is_named_as_stamp(attname))
  then
    return rules;
  end if;

  foreach relation in array relations loop
    told := belay.table_policy(relation, policy);
    execute format($sql$
      select coalesce(bool_or(nested and old_row is not null), false) as changed, bool_or(nested and old_row is null) as added,
        bool_and(nested) as derived, bool_or(old_row is not null and new_row is not null) as updated
      from (%s) i where num_nonnulls(old_row, new_row) > 0$sql$, format(writes, relation))
    into seen;

    fires := array(
      select kind from unnest(belay.kinds_on(array[relation])) kind
      where coalesce((told -> 'replay')::boolean, kind % 4 = 3 and seen.updated)
        and exists (select from belay.set_off_by(array[kind]) where what = 'trigger')
        -- Postgres runs no rule within WITH.
        and not exists (select from belay.set_off_by(array[kind]) where what = 'rule'));

    guessed := (
      select coalesce(jsonb_object_agg(name, coalesce(recorded #>> array[relation::text, 'stamps', name], 'name')), '{}')
      from belay.possible_stamps(relation)
      where seen.updated and not told ? 'stamps' and belay.key_index(relation) is not null
        and (belay.is_named_as_stamp(name) or recorded #>> array[relation::text, 'stamps', name] = 'trigger'));
    forward := belay.moved_forward(relation, array(select jsonb_object_keys(guessed)::name), format(updates, relation));

    rules := rules || jsonb_build_object(relation, jsonb_strip_nulls(jsonb_build_object(
      'log', case
        when told ? 'role' then case when told ->> 'role' = 'log' then 'policy' end
        when seen.changed then null
        when belay.is_named_as_log(relation) then 'name'
        when exists (
          select from jsonb_each(recorded) r
          where r.value ->> 'log' = 'drill' and coalesce(pg_partition_root(r.key::oid) = pg_partition_root(relation), r.key::oid = relation))
        then 'drill' end,
      'stamps', (
        select jsonb_object_agg(name, why) from (
          select key, value from jsonb_each_text(guessed) where forward ->> key = 'true'
          union all
          select attname, 'policy' from belay.written_columns(relation, true)
          where told -> 'stamps' ? attname and attname not in (select name from belay.key_columns(relation))
        ) stamps (name, why)),
      'untouched', (select jsonb_agg(key) from jsonb_each_text(guessed) where forward ->> key is null and fires <> '{}'),
      'fires', to_jsonb(nullif(fires, '{}')),
      'derived', nullif(seen.derived, false),
      'appended', nullif(seen.added and not seen.changed and not told ? 'role', false),
      'fixedStamps', nullif(told ? 'stamps', false))));
  end loop;
  return rules;
end
$$;

-- For belay.undo_rules: this transaction's images that meet the condition.
create or replace function belay.own_images_sql(condition text)
returns text
language sql immutable as $$
  select $sql$select now() as at, cause = 'n' as nested, old_row, new_row from belay.streamed_images() where table_oid = %s and $sql$ || condition
$$;

-- A drill's triggers have fired in `step`. The columns of a table in which they overrode the restored value with the present
-- time or a higher number, as they had for the agent.
create or replace function belay.stamps_set_by_triggers(relation oid, step integer, rule jsonb)
returns name[]
language plpgsql as $$
declare
  agents text := format(belay.own_images_sql('step <> ' || step), relation);
  drills text := format(belay.own_images_sql('step = ' || step), relation);
  -- Of rows that the drill did write, since a trigger that skips a row leaves the agent's values in it.
  source text := format($sql$select * from belay.moves_left(%%s, null, false) where old_row is null or old_row in (select new_row from (%s) i)$sql$, drills);
  overridden name[];
  statement text;
begin
  select format('select array_remove(array[%s]::name[], null) from (select old_row::%s as live, r from (%s) p where old_row is not null and new_row is not null offset 0) p',
    string_agg(format('case when bool_or((live).%1$I is distinct from (r).%1$I) then %1$L end', name), ', '),
    relation::regclass, belay.paired_sql(relation, source, true, belay.loose_columns(relation, rule)))
  into statement
  from belay.possible_stamps(relation)
  where name <> all (belay.loose_columns(relation, rule))
  having count(*) > 0;
  if statement is null then
    return '{}';
  end if;
  execute belay.with_rights_sql(array[relation], statement, 'overridden name[]', array[format(source, relation)]) into overridden;

  return array(
    select name
    from belay.possible_stamps(relation),
      belay.moved_forward(relation, overridden, agents) for_agent,
      belay.moved_forward(relation, overridden, drills) in_drill,
      belay.survey_columns(relation, overridden, agents, 'bool_or(%1$s <> %2$s)', 'true') replaced_a_value
    where for_agent ->> name = 'true'
      -- Within one transaction now() stands still. So does a time that can be set only once, whose trigger reads the old one.
      and coalesce(in_drill ->> name = 'true', is_time and (replaced_a_value ->> name = 'true' or not exists (
        select from belay.set_off_by(belay.kinds_on(array[relation])) t join pg_proc p on p.oid = t.routine
        where strpos(replace(lower(prosrc), '"', ''), 'old.' || lower(possible_stamps.name)) > 0))));
end
$$;

-- The rules, with what a drill's triggers have shown in `step`. A log gets the number of rows that they `appends`.
create or replace function belay.learn_rules(rules jsonb, step integer)
returns jsonb
language plpgsql set enable_seqscan = off as $$
declare
  written record;
  rule jsonb;
begin
  for written in
    select table_oid as relation, count(*) filter (where cause = 'n') as total,
      bool_and(old_row is null) filter (where cause = 'n') as only_appended
    from belay.streamed_images() i
    where i.step = learn_rules.step and rules ? table_oid::text
    group by table_oid
  loop
    rule := rules -> written.relation::text;
    if written.only_appended and (rule ? 'appended' or rule ? 'log') then
      rule := '{"log": "drill"}' || rule || jsonb_build_object('appends', written.total);
    elsif rule ? 'fires' and not rule ? 'fixedStamps' then
      rule := rule || jsonb_strip_nulls(jsonb_build_object('stamps', nullif(coalesce(rule -> 'stamps', '{}') || (
        select coalesce(jsonb_object_agg(name, 'trigger'), '{}')
        from unnest(belay.stamps_set_by_triggers(written.relation, step, rule)) name), '{}')));
    end if;
    rules := rules || jsonb_build_object(written.relation, rule);
  end loop;
  return rules;
end
$$;
