-- An undo knows a row by its key, so a row whose key was updated looks like one row removed and another added.
-- The update's own image says that they are the same.

-- SQL for a number that stands for the key of a row, given as text. It is negative, so it is no id of the plan.
create or replace function belay.key_hash_sql(relation oid, keyed boolean, row_text text)
returns text
language sql stable as $$
  select format('(hashtextextended(%s, %s) | (1::bigint << 63))',
    case when keyed then format('(select textin(record_out(row(%s))) from (select %s::%s as r offset 0) cast_row)',
      (select string_agg(format('(r).%I', name), ', ') from belay.key_columns(relation)), row_text, relation::regclass)
    else row_text end || ' collate "C"',
    relation)
$$;

-- SQL for the id and the `key` of each row of `images`, which is SQL that gives (id, image).
create or replace function belay.key_hashes_sql(relation oid, keyed boolean, images text)
returns text
language sql stable as $$
  select belay.with_rights_sql(array[relation],
    format('select id, %s as key from (%s) i offset 0', belay.key_hash_sql(relation, keyed, 'image'), images),
    'id bigint, key bigint', array[images], 'id bigint, image text')
$$;

create or replace function belay.last_images_sql(relation oid)
returns text
language sql stable as $$
  select format('select id, coalesce(after, before) as image from pg_temp.belay_step where relation = %s and is_last', relation)
$$;

-- Returns whether there are any.
create or replace function belay.find_rekeyed(relation oid, keyed boolean)
returns boolean
language plpgsql as $$
declare
  updates constant text :=
    'select old_row, new_row from pg_temp.belay_image where relation = $1 and old_row is not null and new_row is not null';
begin
  delete from pg_temp.belay_rekey r where r.relation = find_rekeyed.relation;
  execute format('insert into pg_temp.belay_rekey select distinct $1, was, became from (%s) keys where was <> became',
    belay.with_rights_sql(array[relation],
      format('select %s as was, %s as became from (%s) i offset 0',
        belay.key_hash_sql(relation, keyed, 'old_row'), belay.key_hash_sql(relation, keyed, 'new_row'), updates),
      'was bigint, became bigint', array[updates]))
  using relation;
  analyze pg_temp.belay_rekey;
  return exists (select from pg_temp.belay_rekey r where r.relation = find_rekeyed.relation);
end
$$;

-- Where the run moved a row to a new key and someone has touched it there, joins the histories of its keys into one,
-- so that it merges like any other row. The keys must have been this row's alone, and the first must still be free.
create or replace function belay.follow_rekeyed(relation oid)
returns void
language plpgsql as $$
#variable_conflict use_column
begin
  if not exists (select from pg_temp.belay_plan where relation = $1 and pending and origin is null and agent is not null)
    or not exists (select from pg_temp.belay_plan where relation = $1 and agent is null and location is null)
  then
    return;
  elsif not belay.find_rekeyed(relation, true) then
    return;
  end if;

  execute format($sql$
    with recursive
    keys as materialized (%s),
    hop as materialized (
      select was, became
      from (select *, count(*) over (partition by was) + count(*) over (partition by became) as uses
            from pg_temp.belay_rekey where relation = $1) counted
      where uses = 2),
    path (last_id, key) as (
      select id, key from pg_temp.belay_plan join keys using (id) where pending and origin is null and agent is not null
      union
      select last_id, was from path join hop on became = key),
    member as materialized (select last_id, id from path join keys using (key)),
    joined as materialized (
      select last_id, ord, bool_or(nested) as nested, min(before) as before, min(after) as after,
        count(before) = 1 and count(after) = 1 as is_update
      from member join pg_temp.belay_step using (id)
      group by last_id, ord),
    followed as materialized (
      select last_id, min(first.origin) as origin
      from member join pg_temp.belay_plan first using (id)
      where id <> last_id
      group by last_id
      having bool_and(agent is null and location is null) and count(first.origin) = 1
        and last_id not in (select last_id from joined where not is_update)),
    old_steps as (delete from pg_temp.belay_step where id in (select id from member join followed using (last_id))),
    new_steps as (
      insert into pg_temp.belay_step (relation, id, ord, nested, before, after, is_last)
      select $1, last_id, ord, nested, before, after, ord = max(ord) over (partition by last_id)
      from joined join followed using (last_id)),
    old_moves as (
      delete from pg_temp.belay_plan
      where id in (select id from member join followed using (last_id) where id <> last_id))
    update pg_temp.belay_plan set origin = followed.origin, rekeyed = true from followed where id = last_id
    $sql$, belay.key_hashes_sql(relation, true, belay.last_images_sql(relation)))
  using relation;
end
$$;

create or replace function belay.tie_halves(relation oid, keyed boolean)
returns void
language plpgsql as $$
begin
  if not belay.find_rekeyed(relation, keyed) then
    return;
  end if;
  execute format($sql$
    insert into pg_temp.belay_tie (one, other)
    select both_ways.*
    from (
      select was, became from pg_temp.belay_rekey where relation = $1
      union all
      select * from (%s) keys
      where key in (select unnest(array[was, became]) from pg_temp.belay_rekey where relation = $1)
    ) tie (a, b), lateral (values (a, b), (b, a)) both_ways
    $sql$,
    belay.key_hashes_sql(relation, keyed, case when keyed then belay.last_images_sql(relation)
      else 'select id, coalesce(agent, origin) as image from pg_temp.belay_plan where relation = $1' end))
  using relation;
end
$$;

-- A row that moved between partitions is a delete and an insert, with no image to pair them. They are taken for one
-- row where they agree on the key, or without one on all columns, apart from those that choose the partition.
create or replace function belay.tie_moved(relations oid[])
returns void
language plpgsql as $$
declare
  halves text;
begin
  select string_agg(belay.with_rights_sql(array[relation],
    format(
      'select id, %s::oid as relation, removed, hashtextextended(row(%s)::text, %s) | (1::bigint << 63) as token
       from (select *, image::%s as r from (%s) i offset 0) p',
      relation, coalesce(key_values, all_values), root::oid, relation::regclass, images),
    'id bigint, relation oid, removed boolean, token bigint', array[images], 'id bigint, removed boolean, image text'), ' union all ')
  into halves
  from unnest(relations) relation,
    pg_partition_root(relation) root,
    format(
      'select id, agent is null as removed, coalesce(agent, origin) as image from pg_temp.belay_plan
       where relation = %s and (agent is null or origin is null)', relation) images,
    lateral (
      select string_agg(value, ', ' order by attname) filter (where attname in (select name from belay.key_columns(relation))),
             string_agg(value, ', ' order by attname)
      from belay.columns(relation), format('(r).%I', attname) value
      where attname not in (
        select unnest(belay.column_names(partrelid, partattrs::int2[]))
        from pg_partition_tree(root) join pg_partitioned_table on partrelid = relid)
    ) c (key_values, all_values)
  where root is not null;

  if halves is not null then
    execute format($sql$
      with halves as materialized (%s)
      insert into pg_temp.belay_tie (one, other)
      select both_ways.*
      from halves, lateral (values (id, token), (token, id)) both_ways
      where token in (
        select token from halves group by token having bool_or(removed) and not bool_and(removed) and count(distinct relation) > 1)
      $sql$, halves);
  end if;
end
$$;

-- Where the run moved rows onto each other's keys, one key's before and after are different rows. Merging them would put
-- someone's later edit on the wrong one.
create or replace function belay.hold_shuffled(relation oid)
returns void
language plpgsql as $$
#variable_conflict use_column
begin
  if not exists (select from pg_temp.belay_plan where relation = $1 and pending and not rekeyed and num_nulls(origin, agent, old_row) = 0) then
    return;
  elsif not belay.find_rekeyed(relation, true) then
    return;
  end if;
  execute format($sql$
    update pg_temp.belay_plan p
    set pending = false,
      kind = case when choice is distinct from 'restore' then 'row-edited' end,
      reason = case when choice is distinct from 'restore' then 'the run moved another row onto this key, and that row was edited since' end
    from (%s) keys
    where p.id = keys.id and key in (select unnest(array[was, became]) from pg_temp.belay_rekey where relation = $1)
    $sql$, belay.key_hashes_sql(relation, true,
      'select id, agent as image from pg_temp.belay_plan
       where relation = $1 and pending and not rekeyed and num_nulls(origin, agent, old_row) = 0'))
  using relation;
end
$$;
