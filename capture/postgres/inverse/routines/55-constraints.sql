-- Which moves would break a constraint. Postgres names only the first such row, and in replica mode it checks neither
-- foreign keys nor deferrable constraints. Each check looks at the state that the moves would leave.

-- Runs a check that holds the user's own expressions, whose functions often name things without their schema. The check
-- itself is written beforehand, under the pinned path, where every name gets its schema and none can clash with ours.
create or replace function belay.run_check_on(relation oid, source text, statement text)
returns table (id bigint, kind text, reason_given text)
language plpgsql set search_path = pg_catalog, pg_temp as $$
begin
  statement := belay.with_rights_sql(array[relation], statement, 'id bigint, kind text, reason text', array[format(source, relation)]);
  perform set_config('search_path', belay.admins_path_for(array[relation]), true);
  return query execute statement;
end
$$;

-- The definitions of k1, k2, … for some columns of a table. A domain gives way to its base type, which checks nothing.
create or replace function belay.key_columns_sql(relation oid, names name[])
returns text
language plpgsql stable as $$
begin
  return (
    select string_agg(concat('k', n, ' ', format_type(base, -1), ' collate ' || nullif(attcollation, 0)::regcollation::text), ', ' order by n)
    from unnest(names) with ordinality c (name, n)
    join pg_attribute on attrelid = relation and attname = name, belay.base_type(atttypid) base);
end
$$;

-- SQL for some columns of `rows` as k1, k2, …, after those that `first` names and `first_columns` defines.
create or replace function belay.keys_sql(
  relation oid, names name[], first text, first_columns text, row_sql text, rows text, inputs text[])
returns text
language plpgsql stable as $$
declare
  delegated boolean := belay.runs_agents_code(belay.with_descendants(relation));
  statement text;
begin
  select format('select %s, %s from %s', first, string_agg(format('%s.%I%s as k%s', row_sql, name,
    case when delegated then '::' || format_type(belay.base_type(atttypid), -1) end, n), ', ' order by n), rows)
  into statement
  from unnest(names) with ordinality c (name, n)
  join pg_attribute on attrelid = relation and attname = name;
  return case when delegated then belay.as_agent_sql(array[relation], statement,
    first_columns || ', ' || belay.key_columns_sql(relation, names), inputs, belay.move_columns(), false) else statement end;
end
$$;

-- SQL for the moves of the tables that store a relation's rows, with some columns of one side as k1, k2, …
create or replace function belay.moved_values_sql(root oid, relations oid[], source text, side text, names name[])
returns text
language sql stable as $$
  select string_agg(belay.keys_sql(relation, names,
    format('%s::oid as relation, id, location', relation), 'relation oid, id bigint, location tid', '(r)',
    format('(select id, location, %I::%s as r from (%s) m where %1$I is not null offset 0) m', side, relation::regclass, format(source, relation)),
    array[format(source, relation)]), ' union all ')
  from unnest(relations) relation
  where relation = root or root in (select relid from pg_partition_ancestors(relation))
$$;

create or replace function belay.column_names(relation oid, numbers int2[])
returns name[]
language sql stable as $$
  select array_agg(attname order by n)
  from unnest(numbers) with ordinality k (number, n)
  join pg_attribute on attrelid = relation and attnum = number
$$;

create or replace function belay.rows_sql(relation oid)
returns text
language sql stable as $$
  select case when relkind = 'p' then '' else 'only ' end || oid::regclass::text from pg_class where oid = relation
$$;

-- A drill that has row security on sees what the agent does, and so every row that the agent's writes were checked against.
create or replace function belay.sees_all_rows(relation oid)
returns boolean
language sql stable as $$
  select has_table_privilege(relation, 'select') and (not row_security_active(relation) or current_setting('row_security')::boolean and belay.owns(relation))
$$;

-- SQL for a check of a foreign key, given as its text before and after the rows that stay in `live`. Where reading those
-- runs the agent's code, the agent runs the whole check and so can use an index. If it may not see the moves, it only
-- lists the keys, unless comparing their `types` runs its code too.
create or replace function belay.reference_check_sql(
  before_rows text, after_rows text, live oid, names name[], removed text, moving oid[], source text, types oid[], locks boolean)
returns text
language plpgsql as $$
declare
  whole boolean := belay.runs_agents_code(belay.with_descendants(live), types);
  keys text := format('select t.tableoid as relation, t.ctid as location, %s from %s t',
    (select string_agg(format('t.%I as k%s', name, n), ', ' order by n) from unnest(names) with ordinality c (name, n)),
    belay.rows_sql(live));
  statement text;
begin
  if whole and not belay.runs_agents_code('{}', types)
    and (exists (select from belay.agent_lacks(moving)) or locks and not has_table_privilege(belay.agent_role(), live, 'update'))
  then
    whole := false;
    keys := belay.keys_sql(live, names, 't.tableoid, t.ctid', 'relation oid, location tid', 't', belay.rows_sql(live) || ' t', '{}');
    -- Its rows cannot be locked one by one from here.
    if locks then
      execute format('lock table %s in share mode', belay.rows_sql(live));
    end if;
  end if;
  statement := concat(before_rows, format('select * from (%s) t where true %s', keys,
    belay.unless_sql(removed, 'gone', 'gone.relation = t.relation and gone.location = t.location')), after_rows);
  return case when whole then belay.as_agent_sql(
    live || moving, statement, 'id bigint', belay.sources_of(moving, source), belay.move_columns(), locks) else statement end;
end
$$;

-- With `hold`, the parents that were found stay locked, as a foreign key's own check would leave them.
create or replace function belay.broken_references(relations oid[], source text, hold boolean default false)
returns table (id bigint, kind text, reason text)
language plpgsql set jit = off as $$
declare
  fk record;
  matches text;
  complete text;
  -- The other table may be another role's. Then the key is left to Postgres, if Postgres will check it and only refuse.
  postgres_checks boolean := not hold and not (belay.has_user_triggers(relations) and belay.can_silence_triggers());
begin
  for fk in
    with family as (
      select unnest(relations) as oid
      union
      select relid::oid from unnest(relations) relation, pg_partition_ancestors(relation)
    )
    select
      conname, conrelid, confrelid, conpfeqop, child, parent, confdeltype in ('a', 'r') and confupdtype in ('a', 'r') as only_refuses,
      array(
        select relation from unnest(relations) relation
        where array[conrelid, confrelid] && (relation || array(select relid::oid from pg_partition_ancestors(relation)))) as moving,
      array(
        select belay.base_type(atttypid) from pg_attribute
        where atttypid >= 16384 and (attrelid = conrelid and attnum = any (conkey) or attrelid = confrelid and attnum = any (confkey))
      ) as types,
      belay.moved_values_sql(conrelid, relations, source, 'new_row', child) as children_added,
      belay.moved_values_sql(conrelid, relations, source, 'old_row', child) as children_removed,
      belay.moved_values_sql(confrelid, relations, source, 'new_row', parent) as parents_added,
      belay.moved_values_sql(confrelid, relations, source, 'old_row', parent) as parents_removed
    from pg_constraint c,
      belay.column_names(conrelid, conkey) child,
      belay.column_names(confrelid, confkey) parent
    where contype = 'f' and conparentid = 0 and coalesce((to_jsonb(c) -> 'conenforced')::boolean, true)
      and (conrelid in (select oid from family) or confrelid in (select oid from family)) and not belay.is_open_key(c.oid)
  loop
    -- Both sides are called p and c, with columns k1, k2, …
    select
      string_agg(format('p.k%s %s c.k%1$s', n, belay.operator_sql(op)), ' and '),
      string_agg(format('c.k%s is not null', n), ' and ')
    into matches, complete
    from unnest(fk.conpfeqop) with ordinality o (op, n);

    if fk.children_added is not null and (belay.sees_all_rows(fk.confrelid) or not postgres_checks) then
      return query execute format($sql$select id, 'parent-gone', $1 from (%s) broken$sql$, belay.reference_check_sql(
        format('select c.id from (%s) c where %s and not exists (select from (', fk.children_added, complete),
        format(') p where %s %s) %s %s', matches, case when hold then 'for key share' end,
          belay.unless_sql(fk.parents_added, 'p', matches),
          -- A reference that the move leaves as it is was not broken by it, unless its parent goes.
          belay.unless_sql(fk.children_removed, 'was', format('was.id = c.id and row(%s)::text = row(%s)::text',
            belay.key_list_sql('was', fk.child), belay.key_list_sql('c', fk.child)))),
        fk.confrelid, fk.parent, fk.parents_removed, fk.moving, source, fk.types, hold))
      using format('its parent in %s is gone (%I)', fk.confrelid::regclass, fk.conname);
    end if;

    if fk.parents_removed is not null and (belay.sees_all_rows(fk.conrelid) or not (postgres_checks and fk.only_refuses)) then
      -- The live children are searched by themselves: within a UNION their index would not be used.
      return query execute format($sql$select id, 'child-gained', $1 from (%s) broken$sql$, belay.reference_check_sql(
        format('with p as materialized (select * from (%s) p where true %s) select p.id from p where exists (select from (',
          fk.parents_removed, belay.unless_sql(fk.parents_added, 'back', (
            select string_agg(format('back.k%s %s p.k%1$s', n, belay.operator_sql(op)), ' and ')
            from pg_constraint, unnest(conppeqop) with ordinality o (op, n)
            where conrelid = fk.conrelid and conname = fk.conname))),
        format(') c where %s) %s', matches,
          'union select p.id from p where exists (select from (' || fk.children_added || ') c where ' || matches || ')'),
        fk.conrelid, fk.child, fk.children_removed, fk.moving, source, fk.types, false))
      using format('a row of %s refers to it (%I)', fk.conrelid::regclass, fk.conname);
    end if;
  end loop;
end
$$;

create or replace function belay.key_list_sql(alias text, names name[])
returns text
language sql immutable as $$
  select string_agg(format('%s.k%s', alias, n), ', ' order by n) from generate_subscripts(names, 1) n
$$;

-- Nothing when there are no such rows to look in.
create or replace function belay.unless_sql(candidates text, alias text, condition text)
returns text
language sql immutable as $$
  select ' and not exists (select from (' || candidates || ') ' || alias || ' where ' || condition || ')'
$$;

-- A FROM list of the rows that the moves add to one table, under the table's own name and type, as its checks and indexes
-- know them. Our columns have a space in their names, to keep out of the way.
create or replace function belay.added_rows_sql(relation oid, source text, alias text default null)
returns text
language sql stable as $$
  select format($sql$
    (select id as "move id", location as "move location", %s::oid as tableoid, array[new_row::%s] as "move row"
     from (%s) m where new_row is not null offset 0) "the move",
    lateral unnest("move row") %I$sql$,
    relation, relation::regclass, format(source, relation), coalesce(alias, relname))
  from pg_class where oid = relation
$$;

create or replace function belay.taken_values(relation oid, source text, except_index oid)
returns table (id bigint, kind text, reason text)
language plpgsql set jit = off as $$
declare
  ix record;
begin
  for ix in
    select
      indexrelid::regclass as name,
      coalesce(pg_get_expr(indpred, relation), 'true') as predicate,
      string_agg(format('(%s)%s as k%s', pg_get_indexdef(indexrelid, n, false), (
        select format(' collate %s.%I', collnamespace::regnamespace, collname)
        from pg_collation where oid = indcollation[n - 1]), n), ', ') as keys,
      string_agg(format(
        case when indnullsnotdistinct then '(o.k%1$s %2$s a.k%1$s or o.k%1$s is null and a.k%1$s is null)'
             else 'o.k%1$s %2$s a.k%1$s' end,
        n, coalesce(belay.operator_sql(conexclop[n]), belay.equality_sql(indclass[n - 1]))), ' and ') as collides
    from pg_index
    left join pg_constraint on conindid = indexrelid and conrelid = relation and indisexclusion
    cross join generate_series(1, indnkeyatts) n
    where indrelid = relation and (indisunique or indisexclusion) and indisready
      and indexrelid is distinct from except_index and (indimmediate or not belay.is_open_key(indexrelid))
    group by indexrelid, indpred::text, 2
  loop
    return query select * from belay.run_check_on(relation, source, format($sql$
      with added as materialized (select "move id", "move location", %1$s from %2$s where %3$s),
      live as not materialized (select ctid as "move location", %1$s from only %4$s where %3$s),
      -- A row that holds its value already takes it from no one.
      arriving as (
        select * from added a
        where not exists (select from live o where o."move location" = a."move location" and %5$s))
      select "move id", 'unique-taken', %7$L from arriving a
      where exists (
        select from live o
        where %5$s and not exists (select from (%6$s) gone where gone.location = o."move location"))
      union
      select "move id", 'unique-taken', %7$L from arriving a
      where exists (select from added o where o."move id" <> a."move id" and %5$s)
      $sql$,
      ix.keys, belay.added_rows_sql(relation, source), ix.predicate, relation::regclass, ix.collides,
      format(source, relation), format('another row has taken its value in %s', ix.name)));
  end loop;
end
$$;

create or replace function belay.failing_checks(relation oid, source text, unfilled name[])
returns table (id bigint, kind text, reason text)
language plpgsql set jit = off as $$
declare
  verdict text;
  bounds text;
begin
  -- Loading a partition key works out its constant parts.
  if (select relispartition from pg_class where oid = relation) then
    execute belay.with_rights_sql(array[relation], format('select pg_get_partition_constraintdef(%s)', relation), 'bounds text') into bounds;
  end if;
  select string_agg(format('when (%s) is false then %L', test, format('it would fail %s', what)), ' ')
  into verdict
  from (
    select pg_get_expr(conbin, relation), format('check %I', conname)
    from pg_constraint c
    where conrelid = relation and contype = 'c' and coalesce((to_jsonb(c) -> 'conenforced')::boolean, true)
    union all
    select format('num_nulls(%I) = 0', attname), format('NOT NULL on %I', attname)
    from belay.columns(relation)
    where attnotnull and attgenerated <> 'v' and attname <> all (unfilled)
    union all
    select bounds, 'the bounds of its partition' where bounds is not null
  ) tests (test, what);

  if verdict is not null then
    return query select * from belay.run_check_on(relation, source, format(
      $sql$select * from (select "move id", 'check-fails', case %s end as reason from %s) v where reason is not null$sql$,
      verdict, belay.added_rows_sql(relation, source)));
  end if;
end
$$;

-- `tables` says of each which unique index needs no check, and which columns have yet to be filled in.
create or replace function belay.violations(relations oid[], source text, tables jsonb)
returns table (id bigint, kind text, reason text)
language sql as $$
  select * from belay.broken_references(relations, source)
  union all
  select v.*
  from jsonb_to_recordset(tables) t (relation oid, "keyIsFree" boolean, unfilled name[]),
    lateral (
      select * from belay.taken_values(relation, source, case when "keyIsFree" then belay.key_index(relation) end)
      union all
      select * from belay.failing_checks(relation, source, coalesce(unfilled, '{}'))
    ) v
$$;

-- The planner cannot estimate rows that are parsed from images, and a nested loop that it expects to run once may run for
-- every one of them. Nested loops stay on only while that worst case is cheaper than reading the tables and their neighbours.
create or replace function belay.choose_joins(relations oid[], moves float8)
returns void
language sql as $$
  with involved (oid) as (
    select unnest(relations)
    union
    select unnest(array[conrelid, confrelid]) from pg_constraint where conrelid = any (relations) or confrelid = any (relations)
  )
  select set_config('enable_nestloop', (moves ^ 2 < greatest(sum(reltuples), 100000))::text, true)
  from involved
  join pg_class using (oid)
$$;

-- For a drill in which Postgres will not check the foreign keys or, on copies, anything that involves other rows.
create or replace function belay.require_constraints(relations oid[], source text, on_copies boolean)
returns void
language plpgsql set enable_nestloop = on as $$
declare
  violation record;
begin
  perform belay.choose_joins(relations, belay.count_images());
  select * into violation
  from belay.violations(relations, source, (
    select coalesce(jsonb_agg(jsonb_build_object('relation', relation::bigint, 'keyIsFree', true)), '[]')
    from unnest(relations) relation where on_copies))
  limit 1;
  if found then
    raise sqlstate 'P0B01' using message = format('its undo would %s: %s',
      case when violation.kind in ('parent-gone', 'child-gained') then 'leave a foreign key broken' else 'be refused' end, violation.reason);
  end if;
end
$$;
