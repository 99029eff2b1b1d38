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

-- Whether the text of a trigger on the table matches, in lower case and without double quotes.
create or replace function belay.trigger_source_has(relation oid, pattern text)
returns boolean
language plpgsql stable as $$
begin
  return exists (
    select from belay.set_off_by(array[belay.kind_of_move(relation, true, true)]) t,
      lateral (select prosrc from pg_proc where oid = t.routine offset 0) p
    where replace(lower(prosrc), '"', '') ~ pattern);
end
$$;

create or replace function belay.as_pattern(name text)
returns text
language sql immutable as $$
  select regexp_replace(name, '[][\\^$.*+?(){}|]', '\\\&', 'g')
$$;

create or replace function belay.is_named_as_version(name name)
returns boolean
language sql immutable as $$
  select name ~* 'version|revision|(^|_)(rev|seq|txid|xid)(_|$)'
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

-- SQL for whether a column went forward from `was` to `became`, a time to about `at`. A day covers any time zone, and an
-- hour a transaction that began before the one that it waited for.
create or replace function belay.forward_sql(name name, is_time boolean, was text, became text, at text)
returns text
language sql stable as $$
  select format(case when is_time
      then $sql$((%2$s).%3$I between %4$s - interval '1 day' and %4$s + interval '1 day' and ((%2$s).%3$I > (%1$s).%3$I - interval '1 hour') is not false) is true$sql$
      else '((%2$s).%3$I is not null and ((%2$s).%3$I > (%1$s).%3$I) is not false)' end, was, became, name, at)
$$;

-- By column: true if the `updates`, which are SQL for (at, old_row, new_row), only ever moved it forward; null if none changed it.
create or replace function belay.moved_forward(relation oid, names name[], updates text)
returns jsonb
language plpgsql as $$
declare
  statement text;
  answers jsonb;
begin
  if names = '{}' then
    return '{}';
  end if;
  select format(
    'select jsonb_object(%L::text[], array[%s]::text[])
     from (select at, old_row::%s as was, new_row::%3$s as became from (%s) i where old_row is not null and new_row is not null offset 0) i',
    array_agg(name),
    string_agg(format('bool_and(%s) filter (where (was).%2$I is distinct from (became).%2$I)', belay.forward_sql(name, is_time, 'was', 'became', 'at'), name), ', '),
    relation::regclass, updates)
  into statement
  from belay.possible_stamps(relation)
  where name = any (names);
  execute belay.with_rights_sql(array[relation], statement, 'answers jsonb', array[updates], 'at timestamptz, old_row text, new_row text')
  into answers;
  return answers;
-- Images that cannot be read are reported by whoever reads them next.
exception when data_exception or integrity_constraint_violation or insufficient_privilege then
  return '{}';
end
$$;

-- The rules for taking back some images. Both sources have %s for a table's OID: `writes` gives (nested, old_row, new_row),
-- and `updates` gives (at, old_row, new_row) in the table's present layout. `recorded` has, by table, the `log` and `stamps`
-- that drills found, and the stamps that are `certain`.
create or replace function belay.undo_rules(relations oid[], writes text, updates text, recorded jsonb, policy jsonb)
returns jsonb
language plpgsql set enable_seqscan = off as $$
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

-- For belay.undo_rules: this transaction's images.
create or replace function belay.own_images_sql()
returns text
language sql immutable as $$
  select $sql$select now() as at, cause = 'n' as nested, old_row, new_row from belay.streamed_images() where table_oid = %s$sql$
$$;

-- SQL over the rows that an undo's updates have `written`. By column in which triggers overrode the restored value: whether
-- that was always with the present time or a higher number, as for the agent, and whether the agent's had replaced a value.
create or replace function belay.overrides_sql(relation oid, names name[])
returns text
language plpgsql stable as $$
begin
  return coalesce((
    select format('select jsonb_strip_nulls(%s) from written', string_agg(format($sql$
      jsonb_build_object(%1$L, case when bool_or(%2$s) then jsonb_build_object(
        'forward', bool_and(%3$s and %4$s) filter (where %2$s), 'replaced', bool_or((wanted).%1$I <> (was).%1$I) or %5$L) end)$sql$,
      name, format('(became).%1$I is distinct from (wanted).%1$I', name),
      belay.forward_sql(name, is_time, 'wanted', 'was', 'now()'),
      format(case
        -- Not an expiry, nor a sum that grows by the size of any change.
        when is_time then $sql$exists (select from unnest(array[(became).%1$I::timestamptz, (became).%1$I::timestamp at time zone 'UTC']) at
          where at between now() - interval '1 second' and clock_timestamp() + interval '1 second')$sql$
        when belay.is_named_as_version(name) then '((became).%1$I > (was).%1$I) is true'
        else '((became).%1$I::numeric - (was).%1$I = 1) is true' end, name),
      not is_time), ' || '))
    from belay.possible_stamps(relation)
    where name = any (names)
    having count(*) > 0), $sql$select '{}'::jsonb$sql$);
end
$$;

-- The stamps among what belay.overrides_sql `saw`. Within one transaction now() stands still. So does a time that can be set
-- only once, whose trigger has to read the old one.
create or replace function belay.stamps_among(relation oid, saw jsonb)
returns jsonb
language plpgsql stable as $$
begin
  return (
    select coalesce(jsonb_object_agg(key, 'trigger'), '{}')
    from jsonb_each(saw)
    where value ->> 'forward' = 'true'
      and (value ->> 'replaced' = 'true' or not belay.trigger_source_has(relation, 'old\.' || belay.as_pattern(lower(key)))));
end
$$;
