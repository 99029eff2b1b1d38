-- What an undo takes for a log or a stamp, and whose triggers it fires. A wrong guess loses data, so each is narrow.
--
-- The rules are JSON, by the table's OID:
--   log:          why what triggers add to it stays: 'policy', 'drill' or 'name'
--   stamps:       by column, why it marks a row as modified: 'policy', 'trigger' or 'name'
--   mayBeStamps:  the other columns that a drill could find to be stamps
--   untouched:    columns that the undo does not write, and that its triggers may
--   kept:         columns that a person keeps in some rows, where triggers may work them out anew
--   corrected:    what its triggers or others' did to it in this undo has to be put right
--   fires:        the kinds of move that are made with triggers firing
--   derived:      only triggers wrote it
--   appended:     triggers added rows to it, and changed none
--   comesAndGoes: statements inserted or deleted rows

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
language plpgsql stable as $$
begin
  return exists (
    select from pg_class
    where oid = any (relation || array(select belay.ancestors(relation)))
      and (relname ~* 'audit|history|outbox|_logs?$' or relname ~ '[a-z]Logs?$'));
end
$$;

-- A history in which each new version closes the one before.
create or replace function belay.has_closing_column(relation oid)
returns boolean
language plpgsql stable as $$
begin
  return exists (
    select from belay.columns(relation)
    where replace(lower(attname), '_', '') ~ '^((valid|effective)(to|until|during)|sysperiod|end(ed|s)?at|iscurrent)$');
end
$$;

-- Such a table may be appended to for the rows that enter a state, which in an undo are others than the agent's.
create or replace function belay.is_named_as_deed(relation oid)
returns boolean
language sql stable as $$
  select relname ~* 'charge|payment|payout|invoice|refund|credit|bill|fee|reward|ledger|transaction|transfer|shipment|job|mail'
  from pg_class where oid = relation
$$;

create or replace function belay.as_pattern(name text)
returns text
language sql immutable as $$
  select regexp_replace(name, '[][\\^$.*+?(){}|]', '\\\&', 'g')
$$;

-- The rules for taking back some images. Both sources have %s for a table's OID: `writes` gives (nested, old_row, new_row),
-- and `updates` gives (at, old_row, new_row) in the table's present layout. `recorded` has, by table, the `log` and `stamps`
-- that drills found, and the stamps that are `certain`.
create or replace function belay.undo_rules(relations oid[], writes text, updates text, recorded jsonb, policy jsonb)
returns jsonb
language plpgsql set enable_seqscan = off set jit = off as $$
declare
  rules jsonb := '{}';
  relation oid;
  told jsonb;
  seen record;
  fires bigint[];
  possible name[];
  guessed jsonb;
  certain text[];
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
      select coalesce(bool_or(nested and old_row is not null), false) as changed, bool_or(nested and new_row is null) as removed,
        bool_or(nested and old_row is null) as added,
        bool_and(nested) as derived, bool_or(not nested and num_nulls(old_row, new_row) = 1) as comes_and_goes,
        bool_or(old_row is not null and new_row is not null) as updated
      from (%s) i where num_nonnulls(old_row, new_row) > 0$sql$, format(writes, relation))
    into seen;

    fires := array(
      select kind from unnest(belay.kinds_on(array[relation])) kind
      where coalesce((told -> 'replay')::boolean, kind % 4 = 3 and seen.updated)
        and exists (select from belay.set_off_by(array[kind]) where what = 'trigger')
        -- Postgres runs no rule within WITH.
        and not exists (select from belay.set_off_by(array[kind]) where what = 'rule'));

    possible := array(
      select name from belay.possible_stamps(relation) where seen.updated and not told ? 'stamps' and belay.key_index(relation) is not null);
    guessed := (
      select coalesce(jsonb_object_agg(name, why) filter (where why is not null), '{}')
      from unnest(possible) name, lateral (select case
        when recorded #>> array[relation::text, 'stamps', name] = 'trigger' then 'trigger'
        -- An optimistic lock's trigger refuses the old value, so no drill could show that it overrides it.
        when belay.is_named_as_version(name) and belay.trigger_source_has(relation,
          format('new\.%1$s\s*:?=\s*(old|new)\.%1$s\s*\+\s*1\M', belay.as_pattern(lower(name)))) then 'trigger'
        when belay.is_named_as_stamp(name) then 'name' end) guess (why));
    certain := coalesce(belay.texts(recorded #> array[relation::text, 'certain']), '{}');
    forward := belay.moved_forward(relation, array(select name::name from jsonb_object_keys(guessed) name where name <> all (certain)),
      format(updates, relation)) || (select coalesce(jsonb_object_agg(name, 'true'), '{}') from unnest(certain) name);

    rules := rules || jsonb_build_object(relation, jsonb_strip_nulls(jsonb_build_object(
      'log', case
        when told ? 'role' then case when told ->> 'role' = 'log' then 'policy' end
        when seen.changed then
          case when seen.added and not seen.removed and belay.is_named_as_log(relation) and belay.has_closing_column(relation) then 'name' end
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
          where lower(attname) in (select lower(jsonb_array_elements_text(told -> 'stamps')))
            and attname not in (select name from belay.key_columns(relation))
        ) stamps (name, why)),
      'untouched', (select jsonb_agg(key) from jsonb_each_text(guessed) where forward ->> key is null and fires <> '{}'),
      'fires', to_jsonb(nullif(fires, '{}')),
      'comesAndGoes', nullif(seen.comes_and_goes, false),
      'derived', nullif(seen.derived, false),
      'appended', nullif(seen.added and not seen.changed and told ->> 'role' is distinct from 'data', false),
      'mayBeStamps', (select jsonb_agg(name) from unnest(possible) name where not guessed ? name and fires <> '{}'))));
  end loop;
  return rules;
end
$$;

-- For belay.undo_rules: this transaction's images. Inlining belay.streamed_images takes longer than the query, so it is
-- spelled out where it can be.
create or replace function belay.own_images_sql()
returns text
language plpgsql stable as $$
begin
  return $sql$select now() as at, cause = 'n' as nested, old_row, new_row from $sql$
    || case when current_setting('transaction_isolation') = 'serializable' then 'belay.streamed_images() where'
      else format('belay.image where tx = %s and step >= %s and', belay.this_transaction(), coalesce(belay.note('first_open_step')::integer, 0)) end
    || ' table_oid = %s';
end
$$;
