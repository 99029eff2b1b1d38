-- Which moves would break a constraint. Postgres names only the first such row, and in replica mode it checks neither
-- foreign keys nor deferrable constraints. Each check looks at the state that the moves would leave.

-- Runs a check that holds the user's own expressions, whose functions often name things without their schema. The check
-- itself is written beforehand, under the pinned path, where every name gets its schema and none can clash with ours.
create or replace function belay.run_check(relation oid, statement text, reason text)
returns table (id bigint, kind text, reason_given text)
language plpgsql set search_path = pg_catalog, pg_temp as $$
begin
  perform set_config('search_path', belay.search_path_for(array[relation]), true);
  return query execute statement using reason;
end
$$;

-- SQL for the moves of the tables that store a relation's rows, with some columns of one side as k1, k2, …
create or replace function belay.moved_values_sql(root oid, relations oid[], source text, side text, names name[])
returns text
language sql stable as $$
  select string_agg(format(
    'select %s::oid as relation, id, location, %s from (select id, location, %I::%s as r from (%s) m where %3$I is not null offset 0) m',
    relation,
    (select string_agg(format('(r).%I as k%s', name, n), ', ' order by n) from unnest(names) with ordinality c (name, n)),
    side, relation::regclass, format(source, relation)), ' union all ')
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

create or replace function belay.sees_all_rows(relation oid)
returns boolean
language sql stable as $$
  select has_table_privilege(relation, 'select') and not row_security_active(relation)
$$;

-- With `hold`, the parents that were found stay locked, as a foreign key's own check would leave them.
create or replace function belay.broken_references(relations oid[], source text, hold boolean default false)
returns table (id bigint, kind text, reason text)
language plpgsql set row_security = off set jit = off as $$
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
      belay.moved_values_sql(conrelid, relations, source, 'new_row', child) as children_added,
      belay.moved_values_sql(conrelid, relations, source, 'old_row', child) as children_removed,
      belay.moved_values_sql(confrelid, relations, source, 'new_row', parent) as parents_added,
      belay.moved_values_sql(confrelid, relations, source, 'old_row', parent) as parents_removed
    from pg_constraint c,
      belay.column_names(conrelid, conkey) child,
      belay.column_names(confrelid, confkey) parent
    where contype = 'f' and conparentid = 0 and coalesce((to_jsonb(c) -> 'conenforced')::boolean, true)
      and (conrelid in (select oid from family) or confrelid in (select oid from family))
  loop
    -- Both sides are called p and c, with columns k1, k2, …
    select
      string_agg(format('p.k%s %s c.k%1$s', n, belay.operator_sql(op)), ' and '),
      string_agg(format('c.k%s is not null', n), ' and ')
    into matches, complete
    from unnest(fk.conpfeqop) with ordinality o (op, n);

    if fk.children_added is not null and (belay.sees_all_rows(fk.confrelid) or not postgres_checks) then
      return query execute format($sql$
        select c.id, 'parent-gone', $1 from (%s) c
        where %s
          and not exists (select from (%s) p where %s %s) %s %s
        $sql$,
        fk.children_added, complete,
        belay.staying_rows_sql(fk.confrelid, fk.parent, fk.parents_removed), matches,
        case when hold then 'for key share' end,
        belay.unless_sql(fk.parents_added, 'p', matches),
        -- A reference that the move leaves as it is was not broken by it, unless its parent goes.
        belay.unless_sql(fk.children_removed, 'was', format('was.id = c.id and (%s)::text = (%s)::text',
          belay.key_list_sql('was', fk.child), belay.key_list_sql('c', fk.child))))
      using format('its parent in %s is gone (%I)', fk.confrelid::regclass, fk.conname);
    end if;

    if fk.parents_removed is not null and (belay.sees_all_rows(fk.conrelid) or not (postgres_checks and fk.only_refuses)) then
      -- The live children are searched by themselves: within a UNION their index would not be used.
      return query execute format($sql$
        with p as materialized (%1$s)
        select p.id, 'child-gained', $1 from p where exists (select from (%2$s) c where %4$s) %3$s
        $sql$,
        format('select * from (%s) p where true %s', fk.parents_removed, belay.unless_sql(fk.parents_added, 'back', (
          select string_agg(format('back.k%s %s p.k%1$s', n, belay.operator_sql(op)), ' and ')
          from pg_constraint, unnest(conppeqop) with ordinality o (op, n)
          where conrelid = fk.conrelid and conname = fk.conname))),
        belay.staying_rows_sql(fk.conrelid, fk.child, fk.children_removed),
        'union select p.id, ''child-gained'', $1 from p where exists (select from (' || fk.children_added || ') c where ' || matches || ')',
        matches)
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

create or replace function belay.staying_rows_sql(relation oid, names name[], removed text)
returns text
language sql stable as $$
  select format('select %s from %s t where true %s',
    string_agg(format('t.%I as k%s', name, n), ', ' order by n), belay.rows_sql(relation),
    belay.unless_sql(removed, 'gone', 'gone.relation = t.tableoid and gone.location = t.ctid'))
  from unnest(names) with ordinality c (name, n)
$$;

-- SQL for the added rows of one table, under their own column names. Ours have a space, to keep out of their way.
create or replace function belay.added_rows_sql(relation oid, source text)
returns text
language sql stable as $$
  select format(
    'select id as "move id", location as "move location", (r).*
     from (select id, location, new_row::%s as r from (%s) m where new_row is not null offset 0) m',
    relation::regclass, format(source, relation))
$$;

create or replace function belay.taken_values(relation oid, source text, except_index oid)
returns table (id bigint, kind text, reason text)
language plpgsql set row_security = off set jit = off as $$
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
      and indexrelid is distinct from except_index
    group by indexrelid, indpred::text, 2
  loop
    return query select * from belay.run_check(relation, format($sql$
      with added as materialized (select "move id", "move location", %1$s from (%2$s) t where %3$s),
      live as not materialized (select ctid as "move location", %1$s from only %4$s where %3$s),
      -- A row that holds its value already takes it from no one.
      arriving as (
        select * from added a
        where not exists (select from live o where o."move location" = a."move location" and %5$s))
      select "move id", 'unique-taken', $1 from arriving a
      where exists (
        select from live o
        where %5$s and not exists (select from (%6$s) gone where gone.location = o."move location"))
      union
      select "move id", 'unique-taken', $1 from arriving a
      where exists (select from added o where o."move id" <> a."move id" and %5$s)
      $sql$,
      ix.keys, belay.added_rows_sql(relation, source), ix.predicate, relation::regclass, ix.collides,
      format(source, relation)),
      format('another row has taken its value in %s', ix.name));
  end loop;
end
$$;

create or replace function belay.failing_checks(relation oid, source text, unfilled name[])
returns table (id bigint, kind text, reason text)
language plpgsql set jit = off as $$
declare
  verdict text;
begin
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
    select bounds, 'the bounds of its partition' from pg_get_partition_constraintdef(relation) bounds where bounds is not null
  ) tests (test, what);

  if verdict is not null then
    return query select * from belay.run_check(relation, format(
      $sql$select * from (select "move id", 'check-fails', case %s end as reason from (%s) t) v where reason is not null$sql$,
      verdict, belay.added_rows_sql(relation, source)), null);
  end if;
end
$$;
