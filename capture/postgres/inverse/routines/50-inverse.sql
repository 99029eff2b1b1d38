-- The inverse. The drill and the real undo both run it.
--
-- It works from a source of moves: SQL, with %s for a table's OID, that gives (id, location, old_row, new_row).
-- A move removes the live row at `location`, whose text is `old_row`, or adds `new_row`, or both.

-- The moves that take back this transaction's own writes to one table. Where no row was written twice, each image is a
-- move. Otherwise it nets rows out as a multiset, so it depends on neither the order in which triggers fired nor a key.
create or replace function belay.own_moves(relation oid)
returns table (id bigint, location tid, old_row text, new_row text)
language plpgsql stable rows 100 set search_path = pg_catalog, pg_temp set enable_seqscan = off set jit = off as $$
begin
  if (select not coalesce(bool_or(i.old_row is null) and bool_or(i.new_row is null), false)
        and belay.all_still_there(relation, array_agg(i.location) filter (where i.new_row is not null))
      from belay.streamed_images() i
      where i.table_oid = relation and (i.old_row is not null or i.new_row is not null))
  then
    return query
      select row_number() over (), i.location, i.new_row, i.old_row
      from belay.streamed_images() i
      where i.table_oid = relation and i.old_row is distinct from i.new_row;
    return;
  end if;

  return query
    select
      row_number() over (),
      -- Among identical rows, any that is still there will do.
      case when net.added > 0 then (case when cardinality(locations) = net.added then locations
                                         else belay.still_there(relation, locations) end)[copy] end,
      case when net.added > 0 then net.row end,
      case when net.added < 0 then net.row end
    from (
      select side.row collate "C" as row, sum(side.sign) as added,
             array_agg(i.location) filter (where side.sign > 0) as locations
      from belay.streamed_images() i, lateral (values (i.old_row, -1), (i.new_row, 1)) side (row, sign)
      where i.table_oid = relation and side.row is not null
      group by 1
    ) net,
    generate_series(1, abs(net.added)::integer) copy;
end
$$;

-- SQL for an aggregate over the live rows at the locations $1.
create or replace function belay.at_locations_sql(relation oid, aggregate text, type text)
returns text
language plpgsql stable as $$
begin
  return belay.with_rights_sql(array[relation],
    format('select %s from only %s where ctid = any ((select locations from (select $1 as locations) given)::tid[])', aggregate, relation::regclass),
    'result ' || type, '{select $1 as locations}', 'locations tid[]');
end
$$;

create or replace function belay.still_there(relation oid, locations tid[])
returns tid[]
language plpgsql stable as $$
declare
  found_locations tid[];
begin
  execute belay.at_locations_sql(relation, 'array_agg(ctid)', 'tid[]') into found_locations using locations;
  return found_locations;
end
$$;

-- A row that was written again has left its place. A place that is listed twice counts once, and so gives false.
create or replace function belay.all_still_there(relation oid, locations tid[])
returns boolean
language plpgsql stable set enable_seqscan = off set jit = off as $$
declare
  present bigint;
begin
  if locations is null then
    return true;
  end if;
  execute belay.at_locations_sql(relation, 'count(*)', 'bigint') into present using locations;
  return present = cardinality(locations);
end
$$;

-- The columns that a row is put back by, taken from the record `m.r`. Null where there are none.
create or replace function belay.written_columns_sql(relation oid, out names text, out inserted text, out assigned text)
language sql stable as $$
  select
    string_agg(quote_ident(attname), ', ' order by attnum),
    string_agg(format('(m.r).%I', attname), ', ' order by attnum),
    -- UPDATE cannot set a column that is always an identity.
    string_agg(format('%1$I = (m.r).%1$I', attname), ', ') filter (where attidentity <> 'a')
  from belay.columns(relation)
  where attgenerated = ''
$$;

-- The CTEs for one table. Rows with the same key are updated in place, so that nothing cascades from them.
create or replace function belay.inverse_sql(relation oid, source text, in_place boolean)
returns text
language plpgsql stable as $$
declare
  same_row text := case when in_place then belay.same_key_sql(relation, '(gone.r)', '(back.r)') end;
  written record := belay.written_columns_sql(relation);
  same_identity text := (
    select string_agg(format(' and (gone.r).%1$I = (back.r).%1$I', attname), '')
    from belay.columns(relation) where attidentity = 'a');
begin
  same_row := case when written.assigned is not null then same_row || coalesce(same_identity, '') end;

  -- Most moves keep their key, and need no join to find their other half.
  return format($sql$
    parsed_%1$s as materialized (
      select location, r, whole, case when not whole then old_row end as old_row, case when not whole then new_row end as new_row
      from (
        select location, old_row, new_row, back.r, old_row is not null and new_row is not null and (%5$s) is true as whole
        from (
          select location, old_row, new_row,
            case when old_row is not null and new_row is not null then %4$s end as gone_row,
            case when new_row is not null then new_row::%2$s end as back_row
          from (%3$s) source offset 0) cast_rows,
          lateral (select gone_row as r) gone, lateral (select back_row as r) back
        offset 0) compared),
    halves_%1$s as materialized (select * from parsed_%1$s where not whole),
    moves_%1$s as materialized (
      select gone.location, back.r, back.present
      from (select location, old_row, %4$s as r from halves_%1$s where old_row is not null offset 0) gone
      full join (select new_row, r, true as present from halves_%1$s where new_row is not null) back on %5$s
      where gone.old_row is distinct from back.new_row),
    deleted_%1$s as (
      delete from only %2$s t using moves_%1$s m where t.ctid = m.location and m.present is null returning 1),
    updated_%1$s as (%6$s),
    inserted_%1$s as (
      insert into %2$s %7$s overriding system value select %8$s from moves_%1$s m where m.location is null returning 1)
    $sql$,
    relation, relation::regclass, format(source, relation),
    case when same_row is null then 'null' else format('old_row::%s', relation::regclass) end,
    coalesce(same_row, 'false'),
    case when same_row is null then 'select where false' else format(
      'update only %1$s t set %2$s
       from (select location, r from parsed_%3$s where whole union all select location, r from moves_%3$s where present offset 0) m
       where t.ctid = m.location returning 1',
      relation::regclass, written.assigned, relation) end,
    '(' || written.names || ')', written.inserted);
end
$$;

-- By a SET statement, because Supabase allows it in no other way.
create or replace function belay.set_replication_role(wanted text)
returns void
language plpgsql as $$
begin
  execute format('set local session_replication_role = %L', wanted);
end
$$;

-- It tries, since such a host's permission is not in the catalog. Setting the present value discards no plan.
create or replace function belay.can_silence_triggers()
returns boolean
language plpgsql as $$
begin
  perform belay.set_replication_role(current_setting('session_replication_role'));
  return true;
exception when insufficient_privilege then
  return false;
end
$$;

create or replace function belay.has_user_triggers(relations oid[])
returns boolean
language plpgsql stable as $$
begin
  return exists (
      select from pg_trigger
      where tgrelid = any (relations) and not tgisinternal and tgenabled = 'O'
        and tgname not in ('belay_capture', 'belay_truncate'))
    or exists (select from pg_rewrite where ev_class = any (relations) and ev_enabled = 'O');
end
$$;

-- Runs the moves of some tables as one statement. Those that are `replaced` have no row updated in place.
create or replace function belay.run_moves(relations oid[], source text, replaced oid[])
returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
  statement text;
begin
  if relations = '{}' then
    return;
  end if;
  -- Deletes first and inserts last, so that a unique value is free before it is needed.
  select format('with %s select array[%s, %s, %s]',
    string_agg(belay.inverse_sql(relation, source, relation <> all (replaced)), ','),
    string_agg(format('(select count(*) from deleted_%s)', relation), ', '),
    string_agg(format('(select count(*) from updated_%s)', relation), ', '),
    string_agg(format('(select count(*) from inserted_%s)', relation), ', '))
  into statement
  from unnest(relations) relation;

  statement := belay.with_rights_sql(relations, statement, null, belay.sources_of(relations, source), writes => true);
  perform set_config('search_path', belay.admins_path_for(relations), true);
  execute statement;
end
$$;

create or replace function belay.sources_of(relations oid[], source text)
returns text[]
language sql stable as $$
  select array(select format(source, relation) from unnest(relations) relation)
$$;

-- Runs the moves for all tables as one statement. Foreign keys are then checked once, at its end, so cycles need no
-- order. Tables that run the agent's code get a statement of their own, with its rights.
-- Returns whether it ran in replica mode, in which case the caller has to check them itself.
create or replace function belay.apply_moves(relations oid[], source text)
returns boolean
language plpgsql set search_path = pg_catalog, pg_temp set enable_seqscan = off set enable_nestloop = on
set jit = off set row_security = off as $$
declare
  -- The effects of the user's triggers were captured too, so they must not fire again.
  replica boolean := belay.has_user_triggers(relations) and belay.can_silence_triggers();
  replaced oid[] := '{}';
  agents oid[] := belay.agents_share(relations);
  admins oid[] := array(select relation from unnest(relations) relation where relation <> all (agents));
  agents_first boolean := true;
  role_wanted text;
  culprit oid;
  culprit_schema text;
  culprit_name text;
begin
  loop
    begin
      -- Setting it discards every cached plan, so it is left alone where it can be.
      role_wanted := case when replica then 'replica' else 'origin' end;
      if current_setting('session_replication_role') <> role_wanted then
        perform belay.set_replication_role(role_wanted);
      end if;
      if agents = '{}' then
        perform belay.run_moves(relations, source, replaced);
      else
        perform belay.run_moves(case when agents_first then agents else admins end, source, replaced);
        perform belay.run_moves(case when agents_first then admins else agents end, source, replaced);
      end if;
      return replica;
    exception when foreign_key_violation or restrict_violation then
      -- A key between the two statements' tables may hold in the other order.
      if agents = '{}' or admins = '{}' or not agents_first then
        raise;
      end if;
      agents_first := false;
    when unique_violation or exclusion_violation then
      -- Values that were swapped cannot be put back one row at a time. That table's rows go out and come in again.
      get stacked diagnostics culprit_schema = schema_name, culprit_name = table_name;
      culprit := to_regclass(format('%I.%I', culprit_schema, culprit_name));
      if culprit is null or culprit <> all (relations) or culprit = any (replaced) then
        raise;
      end if;
      replaced := replaced || culprit;
      replica := belay.can_silence_triggers();
    end;
  end loop;
end
$$;

create or replace function belay.has_deferrable_triggers(relations oid[])
returns boolean
language plpgsql stable as $$
begin
  return exists (select from pg_trigger where tgrelid = any (relations) and tgdeferrable and tgname <> 'belay_seal');
end
$$;
