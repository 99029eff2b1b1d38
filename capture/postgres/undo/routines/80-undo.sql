-- The parts of an undo that need a table's own row type. They work in the temporary tables of undo/workspace.sql.

create or replace function belay.address_as_number(address tid)
returns bigint
language sql stable as $$
  select ('x' || encode(tidsend(address), 'hex'))::bit(48)::bigint
$$;

-- `current`, less the amount by which `before` became `after`.
create or replace function belay.shift_back(type regtype, current text, before text, after text)
returns text
language plpgsql stable as $$
begin
  execute format('select concat($1::%1$s - ($3::%1$s - $2::%1$s))', type) into current using current, before, after;
  return current;
exception when data_exception then
  return null;
end
$$;

-- Each key's history: what every step made of its row. Returns false, and leaves nothing, when the images do not
-- have one row to a key, as when the key was added after they were taken.
create or replace function belay.gather_steps(relation oid)
returns boolean
language plpgsql as $$
declare
  images constant text := 'select ord, nested, old_row, new_row from pg_temp.belay_image where relation = $1';
  steps text;
  key_values text;
  key_names text;
begin
  select string_agg(format('(r).%I as k%s', name, n), ', '), string_agg('k' || n, ', ')
  into key_values, key_names
  from belay.key_columns(relation) with ordinality k (name, equals, n);

  steps := format($sql$
    with net as (
      select ord, side.row collate "C" as row, sum(sign) as added, bool_or(nested) as nested
      from (%4$s) i, lateral (values (old_row, -1), (new_row, 1)) side (row, sign)
      where side.row is not null
      group by 1, 2),
    by_key as (
      select %2$s, ord, bool_or(nested) as nested,
        min(row) filter (where added < 0) as before,
        min(row) filter (where added > 0) as after,
        greatest(sum(added) filter (where added > 0), -sum(added) filter (where added < 0)) > 1 as ambiguous
      from (select *, %1$s from (select *, row::%3$s as r from net offset 0) cast_rows) keyed
      group by %2$s, ord
      having bool_or(added <> 0)),
    linked as (
      select dense_rank() over (order by %2$s) as id, ord, nested, ambiguous, before, after,
        before is not distinct from lag(after, 1, before) over history as follows_on,
        first_value(before) over history as origin,
        lead(ord) over history is null as is_last
      from by_key
      window history as (partition by %2$s order by ord))
    select id, ord, nested, ambiguous, before, after, is_last,
      case when is_last then origin end as origin, bool_and(follows_on) over (partition by id) as unbroken
    from linked
    $sql$, key_values, key_names, relation::regclass, images);
  execute format(
    'insert into pg_temp.belay_step select $1, id + $2, ord, nested, ambiguous, before, after, is_last, origin, unbroken from (%s) steps',
    belay.with_rights_sql(array[relation], steps,
      'id bigint, ord bigint, nested boolean, ambiguous boolean, before text, after text, is_last boolean, origin text, unbroken boolean',
      array[images], 'ord bigint, nested boolean, old_row text, new_row text'))
  using relation, (select coalesce(max(id), 0) from pg_temp.belay_step);

  if exists (select from pg_temp.belay_step s where s.relation = gather_steps.relation and ambiguous) then
    delete from pg_temp.belay_step s where s.relation = gather_steps.relation;
    return false;
  end if;
  return true;
end
$$;

-- Keys whose steps cancel out, with no one else's change between them, need nothing.
create or replace function belay.touched_keys_sql(relation oid, condition text)
returns text
language sql stable as $$
  select format(
    'select id, origin, before, after, unbroken from pg_temp.belay_step
     where relation = %s and is_last and not (unbroken and origin is not distinct from after) and %s',
    relation, condition)
$$;

-- A FROM list of those keys, as `s`, with their live rows, as `t`.
create or replace function belay.with_live_rows_sql(relation oid, keys text, join_kind text)
returns text
language sql stable as $$
  select format('(select *, coalesce(after, before)::%1$s as r from (%2$s) k offset 0) s %3$s only %1$s t on %4$s',
    relation::regclass, keys, join_kind, belay.same_key_sql(relation, 't', '(s.r)'))
$$;

create or replace function belay.touched_key_columns()
returns text
language sql immutable as $$
  select 'id bigint, origin text, before text, after text, unbroken boolean'
$$;

-- Locks the live rows that the undo will read, or only those `among` these steps. Unless told to wait, it leaves out
-- the rows that others hold, and returns their steps.
create or replace function belay.lock_rows(relation oid, among bigint[], wait boolean)
returns bigint[]
language plpgsql as $$
declare
  keys text := belay.touched_keys_sql(relation, case when among is null then 'true' else 'id = any ($1)' end);
  live text := 'select s.id from ' || belay.with_live_rows_sql(relation, keys, 'join');
  held bigint[];
begin
  execute belay.with_rights_sql(array[relation], case
    when wait then format($sql$select '{}'::bigint[] from (select count(*) from (%s for no key update of t) ours) counted$sql$, live)
    else format('select array(%1$s except select id from (%1$s for no key update of t skip locked) ours)', live)
  end, 'held bigint[]', array[keys], belay.touched_key_columns(), writes => true)
  into held using among;
  return held;
end
$$;

create or replace function belay.made_up_location(id bigint)
returns tid
language sql immutable as $$
  select format('(%s,1)', id)::tid
$$;

-- A row that is as the run left it goes straight back to its origin. The others are left pending, to be merged.
-- The rows of a `hidden` table are not read, but given an address that no other has.
-- Stamps keep their live values in the plan, and move forward as the row is written.
create or replace function belay.plan_keyed(relation oid, hidden boolean, rule jsonb)
returns void
language plpgsql as $$
declare
  keys text := belay.touched_keys_sql(relation, 'true');
  loose name[] := belay.loose_columns(relation, rule);
  wanted text := case when loose = '{}' then 's.origin' else format(
    'case when t.ctid is null or s.origin is null then s.origin else (select %s from (select s.origin::%s as r offset 0) o) end',
    belay.row_text_sql(relation, '(o.r)', loose, 't'), relation::regclass) end;
begin
  execute format($sql$
    insert into pg_temp.belay_plan (id, relation, origin, agent, location, old_row, new_row, pending)
    select id, $1, origin, after, location, live, wanted, not unbroken or live is distinct from after from (%s) found
    $sql$,
    case when hidden then
      format('select *, case when after is not null then belay.made_up_location(id) end as location, after as live, origin as wanted from (%s) k', keys)
    else belay.with_rights_sql(array[relation],
      format('select s.id, s.origin, s.after, s.unbroken, t.ctid as location, case when t.ctid is not null then %s end as live, %s as wanted from %s offset 0',
        belay.row_text_sql(relation, 't'), wanted, belay.with_live_rows_sql(relation, keys, 'left join')),
      'id bigint, origin text, after text, unbroken boolean, location tid, live text, wanted text', array[keys], belay.touched_key_columns()) end)
  using relation;
end
$$;

-- Without a key, a row is known only by its whole text. It is looked for where it was written, and failing that
-- in the whole table.
create or replace function belay.plan_keyless(relation oid, hidden boolean)
returns void
language plpgsql as $$
#variable_conflict use_variable
declare
  first_id bigint := greatest((select max(id) from pg_temp.belay_step), (select max(id) from pg_temp.belay_plan), 0);
  written constant text := 'select location from pg_temp.belay_image where relation = $1';
  sought constant text := 'select row from net where added > 0';
  place text;
begin
  foreach place in array array[format('t.ctid = any (array(select location from (%s) i))', written), 'true'] loop
    delete from pg_temp.belay_plan p where p.relation = relation;
    execute format($sql$
      with net as materialized (
        select side.row collate "C" as row, sum(sign) as added
        from pg_temp.belay_image, lateral (values (old_row, -1), (new_row, 1)) side (row, sign)
        where relation = $1 and side.row is not null
        group by 1
        having sum(sign) <> 0),
      live as (select location, row, row_number() over (partition by row) as copy from (%s) t)
      insert into pg_temp.belay_plan (id, relation, origin, agent, location, old_row, new_row, kind, reason)
      select $2 + row_number() over (), $1,
        case when added < 0 then wanted.row end, case when added > 0 then wanted.row end,
        location, live.row, case when added < 0 then wanted.row end,
        case when added > 0 and location is null then 'row-gone' end,
        case when added > 0 and location is null then 'the row was changed or deleted since, and has no key to find it by' end
      from (select *, generate_series(1, abs(added)) as copy from net) wanted
      left join live on live.row = wanted.row and live.copy = wanted.copy
      $sql$,
      case when hidden then 'select belay.made_up_location(row_number() over ()) as location, row from net, generate_series(1, added)'
      else belay.with_rights_sql(array[relation],
        format($sql$
          select * from (select t.ctid as location, %1$s collate "C" as row from only %2$s t where %3$s) t
          where exists (select from (%4$s) s) and row in (select row from (%4$s) s)
          $sql$, belay.row_text_sql(relation, 't'), relation::regclass, place, sought),
        'location tid, row text collate "C"', array[written, sought], 'location tid, row text') end)
    using relation, first_id;

    if not exists (select from pg_temp.belay_plan p where p.relation = relation and p.kind is not null) then
      return;
    end if;
  end loop;
end
$$;

-- What would make Postgres reject the planned moves for want of a privilege.
create or replace function belay.require_privileges(relations oid[])
returns void
language plpgsql stable as $$
declare
  missing text := coalesce((belay.agents_missing_privileges(relations))[1], (
    select format('%I lacks %s on %s', current_user, privilege, relation::regclass)
    from unnest(relations) relation, unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) privilege
    where not has_table_privilege(relation, privilege) limit 1));
begin
  if missing is not null then
    raise insufficient_privilege using message = missing;
  end if;
end
$$;

create or replace function belay.schemas_on(path text)
returns name[]
language plpgsql set search_path = pg_catalog, pg_temp as $$
begin
  perform set_config('search_path', path, true);
  return pg_catalog.current_schemas(true);
end
$$;

-- In the rows whose cells a person keeps, makes the plan want what triggers have put there since: a total, a search vector.
create or replace function belay.leave_kept_cells(relation oid, names name[])
returns void
language plpgsql as $$
declare
  kept constant text := $sql$
    select id, location, old_row, new_row from pg_temp.belay_plan where relation = $1 and choice = 'keep' and kind is null$sql$;
begin
  execute format('update pg_temp.belay_plan p set new_row = live.new_row from (%s) live where p.id = live.id',
    belay.with_rights_sql(array[relation],
      format('select m.id, %s as new_row from (select id, new_row::%s as r from (%s) k offset 0) m join only %2$s t on %4$s',
        belay.row_text_sql(relation, '(m.r)', belay.with_generated(relation, names), 't'), relation::regclass, kept,
        belay.same_key_sql(relation, 't', '(m.r)')),
      'id bigint, new_row text', array[kept]))
  using relation;
end
$$;
