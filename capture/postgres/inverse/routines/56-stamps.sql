-- Telling a stamp, which only marks a row as modified, from data.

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
