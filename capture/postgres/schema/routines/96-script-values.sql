-- Putting saved values back. Stored inverses call these by name.

-- The table is locked against everyone by then, so switching its triggers off costs no one anything.
create or replace function belay.write_quietly(relation regclass, source jsonb, statement text)
returns void
language plpgsql set row_security = off set search_path = pg_catalog, pg_temp as $$
declare
  switches text[];
  restores text[];
  switch text;
begin
  select array_agg(belay.switch_sql(relation, kind, name, 'D')), array_agg(belay.switch_sql(relation, kind, name, state))
  into switches, restores
  from (
    select 'trigger', tgname, tgenabled from pg_trigger where tgrelid = relation and not tgisinternal
    union all
    select 'rule', rulename, ev_enabled from pg_rewrite where ev_class = relation
  ) active (kind, name, state)
  where state <> 'D';

  foreach switch in array coalesce(switches, '{}') loop
    perform belay.run_own_ddl(switch);
  end loop;
  statement := belay.with_saved_sql(relation, source, statement, null, writes => true);
  perform set_config('search_path', belay.admins_path_for(array[relation]), true);
  execute statement;
  perform pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true);
  if belay.has_deferrable_triggers(array[relation::oid]) then
    perform belay.fire_deferred('pg_catalog, public, pg_temp');
  end if;
  foreach switch in array coalesce(restores, '{}') loop
    perform belay.run_own_ddl(switch);
  end loop;
end
$$;

create or replace function belay.column_type(relation regclass, name text)
returns text
language sql stable as $$
  select format_type(atttypid, atttypmod) from pg_attribute where attrelid = relation and attname = name
$$;

create or replace function belay.clear_rows(relation regclass)
returns void
language sql as $$
  select belay.write_quietly(relation, null, format('delete from only %s', relation))
$$;

create or replace function belay.restore_rows(relation regclass, source jsonb, names text[])
returns void
language sql as $$
  select belay.write_quietly(relation, source, format('insert into %s %s overriding system value select %s from (%s) saved',
    relation, '(' || string_agg(quote_ident(name), ', ' order by n) || ')',
    string_agg(format('cells[%s]::%s', n, belay.column_type(relation, name)), ', ' order by n), belay.saved_sql(source, 'before')))
  from unnest(names) with ordinality c (name, n)
$$;

create or replace function belay.same_key_text_sql(names text[], key text[])
returns text
language sql immutable as $$
  select string_agg(format('belay.text_of(t.%I) collate "C" = saved.cells[%s] collate "C"', name, array_position(names, name)), ' and ')
  from unnest(key) name
$$;

-- With `prune_rows`, makes a table hold the before-set without deleting the rows that stay, which others may refer to.
create or replace function belay.merge_rows(relation regclass, source jsonb, names text[], key text[])
returns void
language sql as $$
  select belay.write_quietly(relation, source, concat(
    'update only ' || relation || ' t set '
      || string_agg(format('%I = %s', name, value), ', ') filter (where name <> all (key) and attidentity <> 'a')
      || format(' from (%s) saved where %s and saved.cells is distinct from %s; ', saved, same_key, belay.cells_sql('t', names)),
    format('insert into %1$s (%2$s) overriding system value select %3$s from (%4$s) saved where not exists (select from only %1$s t where %5$s)',
      relation, string_agg(quote_ident(name), ', ' order by n), string_agg(value, ', ' order by n), saved, same_key)))
  from unnest(names) with ordinality c (name, n)
  join pg_attribute on attrelid = relation and attname = name,
    format('saved.cells[%s]::%s', n, format_type(atttypid, atttypmod)) value,
    belay.saved_sql(source, 'before') saved,
    belay.same_key_text_sql(names, key) same_key
  group by saved, same_key
$$;

create or replace function belay.prune_rows(relation regclass, source jsonb, names text[], key text[])
returns void
language sql as $$
  select belay.write_quietly(relation, source, format('delete from only %s t where not exists (select from (%s) saved where %s)',
    relation, belay.saved_sql(source, 'before'), belay.same_key_text_sql(names, key)))
$$;

-- `matched` are the columns that find a row again, and come first in the after-set. Each of `lost` has a name, a slot
-- in the before-set and, if it was retyped and so is text for now, a slot in the after-set. Where `matched` is a key,
-- `others` are the remaining columns, whose hash comes last.
create or replace function belay.restore_columns(
  relation regclass, source jsonb, matched text[], keyed boolean, others text[], lost jsonb)
returns void
language plpgsql set row_security = off set search_path = pg_catalog, pg_temp as $$
declare
  pairs text := format($sql$
    select live.location, saved.before, saved.after, live.location is null as gone, saved.before is null as added
    from (select ctid as location, key, %4$s as copy from (select ctid, %1$s::text collate "C" as key from only %2$s t) t) live
    full join (
      select before, after, key, %4$s as copy
      from (select b.cells as before, a.cells as after, a.cells[1:%3$s]::text collate "C" as key
            from (%5$s) b join (%6$s) a using (position)) t
    ) saved using (key, copy)
    $sql$,
    belay.cells_sql('t', matched), relation, cardinality(matched),
    case when keyed then '1' else 'row_number() over (partition by key)' end,
    belay.saved_sql(source, 'before'), belay.saved_sql(source, 'after'));
  assignments text;
  rewritten text;
  unclear boolean;
  clash text;
begin
  select
    string_agg(case
      when after is null then format('%I = case when p.added then %s else p.before[%s]::%s end', name,
        coalesce((select format('(%s)::%s', pg_get_expr(adbin, adrelid), format_type(atttypid, atttypmod))
                  from pg_attrdef join pg_attribute on attrelid = adrelid and attnum = adnum
                  where adrelid = relation and attname = name), 'null'),
        before, belay.column_type(relation, name))
      else format('%1$I = case when not p.added and t.%1$I is not distinct from p.after[%3$s] then p.before[%2$s] else t.%1$I end', name, before, after)
    end, ', '),
    string_agg(format($sql$
      case when t.%1$I is distinct from p.after[%3$s] and (%4$L or p.before[%2$s] is distinct from p.after[%3$s])
        then format('%%s was %%L, became %%L, and is %%L', %1$L, p.before[%2$s], p.after[%3$s], t.%1$I) end
      $sql$, name, before, after, coalesce(reinterpreted, false)), ', ') filter (where after is not null)
  into assignments, rewritten
  from jsonb_to_recordset(lost) l (name text, before integer, after integer, reinterpreted boolean);

  if belay.note('overwrite') is null then
    -- A saved row that is gone, beside a new one that is or may be the same row changed.
    execute belay.with_saved_sql(relation, source, format($sql$
      select exists (
        select from (select %s as likeness, p.gone from (%s) p left join only %s t on t.ctid = p.location where p.gone or p.added) strays
        group by likeness having bool_or(gone) and not bool_and(gone))
      $sql$,
      case when not keyed then 'true' when others = '{}' then 'p.gone'
           else format('case when p.gone then p.after[cardinality(p.after)] else %s::text end', belay.hash_sql('t', others)) end,
      pairs, relation), 'unclear boolean')
    into unclear;
    if unclear then
      perform belay.in_the_way(format('rows of %s %s, so their old values cannot be placed', relation,
        case when keyed then 'were given another key since' else 'were changed since, and it has no key' end));
    end if;

    if rewritten is not null then
      execute belay.with_saved_sql(relation, source, format($sql$
        select string_agg(clash, '; ') from (
          select format('(%%s)=(%%s): %%s', %5$L, array_to_string(%4$s, ', '), coalesce(%1$s)) as clash
          from (%2$s) p join only %3$s t on t.ctid = p.location
          where coalesce(%1$s) is not null
          limit 5) clashes
        $sql$, rewritten, pairs, relation, belay.cells_sql('t', matched), array_to_string(matched, ', ')), 'clash text')
      into clash;
    end if;
    if clash is not null then
      perform belay.in_the_way(format('in %s, values were written since that cannot be converted back: %s', relation, clash));
    end if;
  end if;

  perform belay.write_quietly(relation, source, format(
    'update only %s t set %s from (%s) p where t.ctid = p.location',
    relation, assignments, pairs));
end
$$;

create or replace function belay.column_origin(in_lineage text, relation oid, column_number integer)
returns text
language sql stable as $$
  select coalesce(
    (select origin from belay.returned_column where lineage = in_lineage and table_oid = relation and number = column_number),
    concat_ws('/', in_lineage, relation, column_number))
$$;

-- `numbers` gives the number that each column had, by name, in the table `was`.
create or replace function belay.note_return(relation regclass, in_lineage text, was oid, numbers jsonb)
returns void
language sql as $$
  insert into belay.returned_column
  select belay.lineage(), relation, attnum, belay.column_origin(in_lineage, was, (numbers -> attname::text)::integer)
  from belay.columns(relation)
  where numbers ? attname::text
  on conflict do nothing
$$;

-- A rewrite can touch the catalog rows of columns whose values it leaves alone. `versions` gives those that it left, by name.
create or replace function belay.note_unconverted(relation regclass, versions jsonb)
returns void
language sql as $$
  insert into belay.restored_attribute
  select relation, attnum, versions ->> attname::text from belay.columns(relation) where versions ? attname::text
  on conflict do nothing
$$;
