-- Undoing a part of some actions, and remembering the rest.

-- Leaves out of the plan the rows of these tables that meet the condition neither before nor after any of the run's steps.
-- A row that changed its key or its partition is in or out with both halves.
create or replace function belay.select_rows(relations oid[], alias text, condition text)
returns void
language plpgsql set search_path = pg_catalog, pg_temp set TimeZone = 'UTC' as $$
declare
  versions constant text := $sql$
    select id, null::tid as location, null as old_row, new_row
    from (select id, origin, agent from pg_temp.belay_plan where relation = %1$s
          union all select id, before, after from pg_temp.belay_step where relation = %1$s) s,
      lateral (values (origin), (agent)) version (new_row)$sql$;
  matching text;
  chosen bigint[];
begin
  select format('select array(%s)', string_agg(belay.with_rights_sql(array[relation],
    format(e'select "move id" from %s where (\n%s\n)', belay.added_rows_sql(relation, versions, alias), condition),
    'id bigint', array[format(versions, relation)]), ' union '))
  into matching
  from unnest(relations) relation;
  perform belay.use_application_settings(belay.admins_path_for(relations));
  execute matching into chosen;
  perform pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true);

  with recursive selected (id) as (
    select unnest(chosen)
    union
    select other from selected, lateral (select other from pg_temp.belay_tie where one = selected.id and not by_amount offset 0) tied)
  update pg_temp.belay_plan p set kind = 'unselected', pending = false
  where relation = any (relations) and not exists (select from selected where selected.id = p.id);
end
$$;

-- SQL for the images of a table that the plan leaves to a later undo, as (id, partly, was_selected).
create or replace function belay.images_left_sql(relation oid, keyed boolean)
returns text
language plpgsql as $$
declare
  -- A key's id here carries its step, whether that is partly done, and whether it was selected.
  sought text := format(case when keyed then $sql$
    select (s.ord * 2 + (p.kind is null and u.partly)::integer) * 2 + coalesce(u.partly, p.kind <> 'unselected')::integer as id, image
    from pg_temp.belay_step s
    join pg_temp.belay_plan p using (relation, id)
    left join pg_temp.belay_unfinished u using (id, ord), lateral (values (before), (after)) side (image)
    where relation = %s and image is not null and coalesce(p.kind <> 'kept', u.partly is not null)$sql$
  else $sql$
    select (kind <> 'unselected')::integer::bigint as id, coalesce(agent, origin) as image
    from pg_temp.belay_plan where relation = %s and kind <> 'kept'$sql$ end, relation);
begin
  return format($sql$
    with recursive
    sought as materialized (%2$s),
    hop as materialized (
      select both_ways.* from pg_temp.belay_rekey, lateral (values (was, became), (became, was)) both_ways (key, other) where relation = %1$s),
    reached as (select id, key from sought union select id, other from reached join hop using (key)),
    image as (
      -- `copy` counts first the inserts or the deletes of a row, whichever there are more of.
      select id, key, case when %4$L then ord else 0 end as ord, row_number() over (partition by key order by sign * net desc, ord desc) as copy
      from (
        select id, key, ord, sign, sum(sign) over (partition by key) as net
        from (%3$s) keys join pg_temp.belay_image using (id), lateral (select num_nonnulls(new_row) - num_nonnulls(old_row)) s (sign)
        where relation = %1$s) signed)
    select image.id, bool_or(reached.id / 2 %% 2 = 1) as partly, bool_or(reached.id %% 2 = 1) as was_selected
    from image
    join reached on reached.key = image.key and reached.id / 4 = image.ord
    left join (select key, count(*) as copies from sought group by key) counted on counted.key = image.key
    -- Of identical rows without a key, only as many are left as the plan leaves.
    where %4$L or copy <= copies or image.key in (select key from hop)
    group by image.id
    $sql$,
    relation, belay.key_hashes_sql(relation, keyed, sought),
    belay.key_hashes_sql(relation, keyed, format('select id, coalesce(new_row, old_row) as image from pg_temp.belay_image where relation = %s', relation)),
    keyed);
end
$$;

-- Notes what the plan does and leaves of one table's entries. `columns` are the origins of the selected ones, if any.
create or replace function belay.settle_table(relation oid, keyed boolean, columns text[])
returns void
language plpgsql set enable_nestloop = off as $$
#variable_conflict use_column
begin
  if columns is not null or exists (select from pg_temp.belay_plan where relation = $1 and kind <> 'kept') then
    perform belay.find_rekeyed($1, keyed);
    execute format($sql$
      insert into pg_temp.belay_left
      select o.tx, o.entry, case when partly then s.done_columns || $2 else s.done_columns end, was_selected,
        o.table_oid, location, cause, old_row, new_row, omitted
      from (%s) remaining
      join pg_temp.belay_original o using (id)
      join pg_temp.belay_source s using (tx, entry)
      where o.relation = $1$sql$, belay.images_left_sql($1, keyed))
    using $1, columns;
  end if;

  with entries as (
    select tx, entry, images, coalesce(remaining, 0) as remaining, was_selected, changed
    from (select tx, entry, count(*) as images from pg_temp.belay_original where relation = $1 and not stays group by tx, entry) o
    left join (
      select tx, entry, count(*) as remaining, bool_or(was_selected) as was_selected,
        bool_or(l.done_columns is distinct from s.done_columns) as changed
      from pg_temp.belay_left l join pg_temp.belay_source s using (tx, entry)
      group by tx, entry) l using (tx, entry)),
  -- An entry that is left whole needs no copy of its images.
  whole as (delete from pg_temp.belay_left where (tx, entry) in (select tx, entry from entries where remaining = images and not changed)),
  marked as (
    update pg_temp.belay_action set touched = true
    where not touched and tx in (select tx from entries where remaining < images or was_selected))
  insert into pg_temp.belay_settled (tx, entry)
  select tx, entry from pg_temp.belay_source
  where relation = $1 and (tx, entry) not in (select tx, entry from entries where remaining = images and not changed);
end
$$;

-- For each action that the undo is about: its entries and schema changes that stay as they were, and whether anything is left.
create or replace function belay.outcomes()
returns table (tx bigint, changes jsonb, schema_steps integer[], is_left boolean)
language plpgsql set enable_nestloop = off as $$
#variable_conflict use_column
begin
  return query
    select tx, coalesce(e.entries, '[]'), coalesce(s.steps, '{}'),
      has_gaps or e.tx is not null or s.tx is not null or tx in (select tx from pg_temp.belay_left)
    from pg_temp.belay_action
    left join (
      select tx, jsonb_agg(change order by entry) as entries
      from pg_temp.belay_action a, jsonb_array_elements(changes) with ordinality c (change, entry)
      where not exists (select from pg_temp.belay_settled d where d.tx = a.tx and d.entry = c.entry)
      group by tx) e using (tx)
    left join (
      select tx, array_agg(step) as steps
      from pg_temp.belay_action a join belay.schema_change c using (tx)
      where inverse is not null and (a.schema_steps is null or step = any (a.schema_steps))
        and not exists (select from pg_temp.belay_settled d where d.tx = a.tx and d.schema_step = c.step)
      group by tx) s using (tx)
    where touched;
end
$$;

-- Copies the images that are left to steps below zero, where they go when their action's do. Returns the actions that have a rest.
create or replace function belay.save_remainders(undo bigint)
returns bigint[]
language plpgsql as $$
#variable_conflict use_column
declare
  unfinished bigint[];
begin
  with outcome as materialized (select * from belay.outcomes() where is_left),
  part as materialized (
    select tx, entry, coalesce(done_columns, '{}') as done_columns,
      (select least(min(step), -1) from belay.image where tx = l.tx) - row_number() over (partition by tx) as step,
      jsonb_build_object(
        'doneColumns', done_columns, 'truncated', null,
        'inserted', count(*) filter (where old_row is null),
        'updated', count(*) filter (where old_row is not null and new_row is not null),
        'deleted', count(*) filter (where new_row is null)) as counts
    from pg_temp.belay_left l
    group by tx, entry, l.done_columns),
  copied as (
    insert into belay.image (tx, step, table_oid, location, cause, old_row, new_row, omitted)
    select l.tx, step, table_oid, location, cause, old_row, new_row, omitted
    from pg_temp.belay_left l
    join part on part.tx = l.tx and part.entry = l.entry and part.done_columns = coalesce(l.done_columns, '{}')),
  saved as (
    insert into belay.remainder
    select tx, (select count(*) + 1 from belay.remainder where tx = outcome.tx), $1, changes || coalesce(parts, '[]'), schema_steps
    from outcome
    left join (
      select tx, jsonb_agg(changes -> (entry - 1) || counts || jsonb_build_object('savedStep', step)) as parts
      from part join pg_temp.belay_action using (tx)
      group by tx) p using (tx)
    returning tx)
  select array(select tx from saved) into unfinished;
  return unfinished;
end
$$;

-- Records this transaction as the undo or redo of the chosen actions. Unless it `may_leave` some of them, all are done.
create or replace function belay.record_undo(run text, redo boolean, may_leave boolean)
returns void
language plpgsql as $$
#variable_conflict use_column
declare
  this bigint;
  reversed bigint[] := array(select tx from pg_temp.belay_action where touched);
  unfinished bigint[] := '{}';
begin
  perform belay.advance_own_sequences();
  perform belay.note_restored_attributes() where exists (select from belay.schema_change where tx = belay.this_transaction());
  -- A column stays a delta for the redo if every step that updated its table had it as one, and no row can have been
  -- deleted and inserted again, which the undo turns into an update.
  with delta as (
    select relation, name
    from pg_temp.belay_source s, unnest(deltas) name
    where updated > 0
    group by relation, name
    having count(*) = (select count(*) from pg_temp.belay_source where relation = s.relation and updated > 0)
      and (select sum(inserted) = 0 or sum(inserted + updated) = sum(total) from pg_temp.belay_source where relation = s.relation))
  select belay.save_action($1, coalesce(jsonb_agg(change || jsonb_build_object(
    'nestedDeltas', (select bool_and(nested_deltas) from pg_temp.belay_source where relation = (change ->> 'table')::oid and updated > 0),
    'deltas', array(select name from delta where relation = (change ->> 'table')::oid))), '[]'), null, reversed)
  into this
  from jsonb_array_elements(belay.with_rules(belay.changes(belay.lineage()), '{}')) change;

  if redo then
    -- A redo in steps takes back an action's latest undos first, and so leaves it as the earlier ones did.
    with redone as (
      update belay.action a set undone_by = null, xid = pg_current_xact_id(),
        partly_undone = (select true from belay.remainder r where r.tx = a.tx and undo <> all (reversed) limit 1)
      where tx in (select unnest(reverses) from belay.action where tx = any (reversed))
      returning tx, partly_undone),
    forgotten as (delete from belay.remainder where tx in (select tx from redone) and undo = any (reversed) returning tx)
    delete from belay.image where tx = any (array(select tx from forgotten join redone using (tx) where partly_undone is null)) and step < 0;
    return;
  elsif may_leave then
    unfinished := belay.save_remainders(this);
  end if;
  update belay.action a
  set undone_by = case when rest.tx is null then this end, partly_undone = rest.tx is not null or a.partly_undone, xid = pg_current_xact_id()
  from pg_temp.belay_action chosen
  left join unnest(unfinished) rest (tx) using (tx)
  where a.tx = chosen.tx and touched;
end
$$;
