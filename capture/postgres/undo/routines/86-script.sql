-- What a script from `belay undo --print-sql` calls. It lists its rows in pg_temp.belay_change, and these make a plan of that.

create or replace function belay.refuse_script(reason text)
returns void
language plpgsql as $$
begin
  -- It may quote a row's key, and is shown on a terminal.
  raise exception using
    message = regexp_replace('belay: nothing was changed: ' || reason, '[[:cntrl:]]', '?', 'g'),
    hint = 'Print the script again, or leave out --print-sql.';
end
$$;

create or replace function belay.short_digest(value text)
returns text
language sql immutable as $$
  select left(md5(value), 16)
$$;

-- Differs once a chosen action has been undone, redone or erased, and if some of the script's bookkeeping is missing.
create or replace function belay.actions_digest()
returns text
language plpgsql as $$
begin
  return belay.short_digest(concat_ws(' ',
    (select string_agg((tx, xid, undone_by, images)::text, '' order by tx)
     from belay.action
     where tx in (select unnest(tx || reverses) from pg_temp.belay_action join belay.action using (tx))),
    (select count(*) from pg_temp.belay_source),
    (select count(*) from pg_temp.belay_settled),
    (select count(*) from pg_temp.belay_left)));
end
$$;

-- Differs once the tables have other columns, keys or triggers than the rules were decided for.
create or replace function belay.tables_digest(relations oid[])
returns text
language sql stable as $$
  select belay.short_digest(array(
    select (relation::regclass,
      array(select (attname, atttypid, atttypmod) from belay.columns(relation) order by attnum),
      array(select name from belay.key_columns(relation)),
      array(select (what, name, state, pg_get_functiondef(routine)) from belay.set_off_by(belay.kinds_on(array[relation])) order by what, name))
    from unnest(relations) relation)::text)
$$;

-- Gives the transaction the settings of an undo's own connection. Code of the `agents` runs with their rights, whoever runs the script.
create or replace function belay.begin_script(database text, version text, agents name)
returns void
language plpgsql as $$
begin
  if database <> belay.lineage() then
    perform belay.refuse_script('this script was printed for another database');
  elsif version is distinct from (select belay.short_digest(source_digest) from belay.installation) then
    perform belay.refuse_script('another version of Belay has been installed since this script was printed');
  end if;
  perform set_config(name, value, true)
  from (
    select * from belay.pinned_settings()
    union all
    values ('row_security', 'off'), ('jit', 'off'), ('work_mem', '64MB'), ('belay.agent_role', agents::text)) settings;
end
$$;

-- By column name, the values in one `place` of a list of [name, value, …].
create or replace function belay.cells_by_name(cells text[], place integer)
returns jsonb
language sql immutable as $$
  select coalesce(jsonb_object_agg(cells[n][1], cells[n][place]), '{}') from generate_subscripts(cells, 1) n
$$;

-- Text that record_in reads as a row with those cells.
create or replace function belay.row_of_cells(names text[], cells jsonb)
returns text
language sql immutable as $$
  select '(' || string_agg(coalesce('"' || replace(replace(cells ->> name, e'\\', e'\\\\'), '"', '""') || '"', ''), ',' order by n) || ')'
  from unnest(names) with ordinality c (name, n)
$$;

-- Locks the listed rows of one table, and makes a move for each that is still as it was found.
create or replace function belay.plan_listed(relation oid)
returns void
language plpgsql as $$
declare
  listed constant text := $sql$
    select id, action, digest, belay.cells_by_name(key, 2) as key, belay.cells_by_name(cells, 2) as was,
      belay.cells_by_name(cells, array_length(cells, 2)) as becomes
    from pg_temp.belay_change where "table"::oid = $1$sql$;
  stored text[] := array(select attname from belay.columns(relation) where attgenerated <> 'v');
  live_row text := belay.row_text_sql(relation, 't');
  picked text := format('t.ctid as location, %s as old_row, jsonb_object(%L::text[], %s) as cells', live_row, stored, belay.cells_sql('t', stored));
  same_key text := (
    select string_agg(format('t.%I %s (c.key ->> %1$L)::%3$s', name, equals, belay.column_type(relation, name)), ' and ')
    from belay.key_columns(relation));
  live text := case when same_key is not null then
    format($sql$select c.id, %s from c join only %s t on %s where c.action <> 'insert' for no key update of t$sql$, picked, relation::regclass, same_key)
  else format($sql$
    select id, location, old_row, cells
    from (select id, digest, row_number() over (partition by digest) as copy from c where action <> 'insert') c
    join (
      select *, row_number() over (partition by digest) as copy
      from (select %1$s, belay.short_digest(%3$s) as digest from only %2$s t
            where belay.short_digest(%3$s) in (select digest from c) for no key update of t) t
    ) t using (digest, copy)$sql$, picked, relation::regclass, live_row) end;
begin
  execute format('insert into pg_temp.belay_plan (relation, id, location, old_row, new_row) select $1, * from (%s) moves',
    belay.with_rights_sql(array[relation], format($sql$
      with c as materialized (%s), live as materialized (%s)
      select id, location, old_row, case when action <> 'delete' then %s end as new_row
      from (
        select id, action, location, old_row, belay.row_of_cells(%L, coalesce(cells, '{}') || becomes) as wanted
        from c left join live using (id)
        where action = 'insert' or belay.short_digest(old_row) = digest and cells @> was
        offset 0) m
      $sql$, listed, live, belay.normalised_sql(relation, 'm.wanted', '{}'), array(select attname from belay.columns(relation) order by attnum)),
      'id bigint, location tid, old_row text, new_row text', array[listed],
      'id bigint, action text, digest text, key jsonb, was jsonb, becomes jsonb', writes => true))
  using relation;
end
$$;

-- As in "public.product (id = 7)". A row without a key is named by all its values.
create or replace function belay.listed_row_name(id bigint)
returns text
language plpgsql as $$
begin
  return (
    select format('%s (%s)', "table", (select string_agg(format('%I = %L', named[n][1], named[n][2]), ', ') from generate_subscripts(named, 1) n))
    from pg_temp.belay_change c, coalesce(key, cells) named
    where c.id = $1);
end
$$;

-- Plans the listed rows, and raises an error for the first that has changed or would break a constraint.
create or replace function belay.plan_script(moving oid[], moves text, unfilled jsonb)
returns void
language plpgsql as $$
declare
  fault record;
begin
  analyze pg_temp.belay_change;
  perform belay.choose_joins(moving, (select count(*) from pg_temp.belay_change));
  perform belay.plan_listed(relation) from unnest(moving) relation;
  analyze pg_temp.belay_plan;

  select min(id) as id, count(*) - 1 as others into fault
  from (select id from pg_temp.belay_change except select id from pg_temp.belay_plan) changed;
  if fault.id is not null then
    perform belay.refuse_script(format('the row %s is no longer as this script found it%s',
      belay.listed_row_name(fault.id), ', and nor are ' || nullif(fault.others, 0) || ' more'));
  end if;

  select id, reason into fault
  from belay.violations(moving, moves, (
    select jsonb_agg(jsonb_build_object('relation', relation::bigint, 'unfilled', unfilled -> relation::text, 'keyIsFree', not exists (
      select from pg_temp.belay_change
      where "table"::oid = relation and action <> 'delete' and cells && array(select name::text collate "default" from belay.key_columns(relation)))))
    from unnest(moving) relation))
  limit 1;
  if found then
    perform belay.refuse_script(format('the row %s can no longer be put back: %s', belay.listed_row_name(fault.id), fault.reason));
  end if;
  perform belay.fill_defaults(key::oid, belay.texts(value)::name[]) from jsonb_each(unfilled);
end
$$;

-- The script's one statement that locks or writes anything lasting, so that no part of a script can take effect alone.
-- `unfilled` has, by table, the columns in which a row that comes back takes the default.
create or replace function belay.finish_script(
  run text, redo boolean, may_leave boolean, listed_rows bigint, actions_digest text, tables oid[], tables_digest text,
  rules jsonb, policy jsonb, muted jsonb, unfilled jsonb)
returns text
language plpgsql as $$
declare
  moves constant text := 'select id, location, old_row, new_row from pg_temp.belay_plan where relation = %s and old_row is distinct from new_row';
  moving oid[] := array(select distinct "table"::oid from pg_temp.belay_change order by 1);
  forced oid[] := array(select belay.forced_tables(tables));
  wanted record;
  refusal record;
begin
  perform from belay.installation for update;
  if listed_rows <> (select count(*) from pg_temp.belay_change) or not moving <@ tables then
    perform belay.refuse_script('rows were added to this script or left out of it');
  elsif actions_digest <> belay.actions_digest() then
    perform belay.refuse_script('its actions have been undone, redone or erased since this script was printed');
  end if;

  for wanted in
    select * from belay.table_locks(tables,
      array(
        select belay.kind_of_move("table", action <> 'insert', action <> 'delete') from pg_temp.belay_change
        except select unnest(belay.fired_kinds(rules))),
      array(select relation from jsonb_to_recordset(muted) m (relation oid)))
  loop
    execute format('lock table only %s in %s mode', wanted.name, wanted.mode);
  end loop;
  for wanted in select oid::regclass as name from pg_class where oid = any (moving) order by oid loop
    execute format('lock table only %s in row exclusive mode', wanted.name);
  end loop;
  if tables_digest <> belay.tables_digest(tables) then
    perform belay.refuse_script(format('the columns, keys or triggers of %s have changed since this script was printed',
      array_to_string(tables::regclass[], ' or ')));
  end if;

  perform belay.begin_capture();
  if moving <> '{}' then
    perform belay.force_row_security(forced, false);
    perform belay.plan_script(moving, moves, unfilled);
    for refusal in select * from jsonb_each_text(belay.restore_moves(moving, moves, rules, policy, muted) -> 'refusals') loop
      raise warning '%', regexp_replace(format('belay: %s was put right with its triggers silenced, since one objected: %s',
        refusal.key::oid::regclass, refusal.value), '[[:cntrl:]]', '?', 'g');
    end loop;
    perform belay.force_row_security(forced, true);
  end if;
  perform belay.fire_agents_deferred();
  perform belay.record_undo(run, redo, may_leave);
  return format('rows changed: %s', listed_rows);
end
$$;
