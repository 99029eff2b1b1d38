-- Runs a statement with the rights of the agents' role. SET ROLE will not do: a SECURITY DEFINER routine may not use it,
-- and elsewhere the user's code could RESET ROLE. So the statement runs in a SECURITY DEFINER routine that the role owns,
-- the runner. That is temporary, so that no other session can alter it between its check and its call.

create or replace function belay.runner_body()
returns text
language sql immutable as $$
  select $body$
begin
  perform set_config('search_path', path, true);
  if gives_rows then
    return query execute statement using inputs;
  else
    execute statement using inputs;
  end if;
end$body$
$$;

-- Null if there is none, or if its owner has altered it.
create or replace function belay.intact_runner()
returns oid
language sql volatile as $$
  select oid from pg_proc
  where oid = to_regprocedure('pg_temp.belay_runner(text, json[], text, boolean)')
    and prosecdef and pg_get_userbyid(proowner) = belay.agent_role() and prosrc = belay.runner_body()
    and prorettype = 'record'::regtype and proallargtypes is null and provolatile = 'v'
    and proconfig = '{"search_path=pg_catalog, pg_temp",row_security=off}'
$$;

-- Why Belay's role cannot hand a routine to the agents' role, or null.
create or replace function belay.runner_obstacle()
returns text
language sql stable as $$
  select case
    when not pg_has_role(belay.agent_role(), case when current_setting('server_version_num')::integer < 160000 then 'member' else 'set' end)
      then format('%1$I cannot run the code of %2$I with that role''s rights; GRANT %2$I TO %1$I', current_user, belay.agent_role())
    when not (select rolsuper from pg_roles where rolname = current_user)
      and not has_database_privilege(belay.agent_role(), current_database(), 'temporary')
      then format('%I lacks TEMPORARY on the database, which running its code with its own rights takes', belay.agent_role())
  end
$$;

create or replace function belay.make_runner()
returns void
language plpgsql as $$
begin
  if belay.runner_obstacle() is not null then
    raise insufficient_privilege using message = belay.runner_obstacle();
  elsif current_setting('transaction_read_only')::boolean then
    raise insufficient_privilege using message = 'the routine that runs the agent''s code is missing or was altered; try again';
  end if;
  perform belay.run_own_ddl(format($sql$
    create or replace function pg_temp.belay_runner(statement text, inputs json[], path text, gives_rows boolean)
    returns setof record language plpgsql security definer set search_path = pg_catalog, pg_temp set row_security = off as %L;
    alter function pg_temp.belay_runner(text, json[], text, boolean) owner to %I
    $sql$, belay.runner_body(), belay.agent_role()));
end
$$;

-- For a connection of Belay's own. The runner is made now, since a dry run's transaction is read-only.
create or replace function belay.serve_role(agent name)
returns void
language plpgsql as $$
begin
  perform set_config('belay.agent_role', agent, false);
  if belay.agent_role() is not null then
    begin
      perform belay.make_runner();
    exception when others then
      null; -- Most undos never need it, and one that does meets the same error then.
    end;
  end if;
end
$$;

-- What code could leave behind in the session to steer the statements that Belay runs next.
create or replace function belay.session_state()
returns text
language sql volatile as $$
  select concat(
    array(select current_setting(name) from belay.pinned_settings()),
    array(select belay.setting(name) from unnest('{row_security,session_replication_role,belay.agent_role,belay.own_write,belay_own_ddl.state}'::text[]) name),
    array(select (name, statement, creation_time) from pg_cursors order by 1))
$$;

-- Gives the statement's rows as `columns`, or none if that is null. Unless it `writes`, all that it did is rolled back.
create or replace function belay.as_agent(statement text, columns text, inputs json[], path text, writes boolean)
returns setof record
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
  state text := belay.session_state();
  finished boolean := false;
begin
  -- One such statement is part of another.
  if belay.agent_role() is null then
    perform set_config('search_path', path, true);
    return query execute statement using inputs;
    return;
  end if;
  if belay.intact_runner() is null then
    perform belay.make_runner();
  end if;
  return query execute format('select * from pg_temp.belay_runner($1, $2, $3, $4) t (%s)', coalesce(columns, 'nothing text'))
    using statement, inputs, path, columns is not null;

  -- From here on, the search path may be the agent's.
  if not writes then
    finished := true;
    raise sqlstate 'BL002';
  elsif pg_catalog.current_setting('search_path') operator(pg_catalog.<>) 'pg_catalog, pg_temp' then
    raise insufficient_privilege using message = 'a function of the table changed the session''s search_path';
  elsif belay.session_state() <> state then
    raise insufficient_privilege using message = 'a function of the table changed the session''s settings or cursors';
  end if;
exception when sqlstate 'BL002' then
  if not finished then
    raise;
  end if;
end
$$;

-- What keeps the agents' role from doing these to every row of the tables.
create or replace function belay.agent_lacks(relations oid[], privileges text[] default '{SELECT}')
returns setof text
language plpgsql stable as $$
begin
  if belay.agent_role() is null then
    return;
  end if;
  return query
    select format('its undo runs code that %I can change, and so has only that role''s rights, but %s', belay.agent_role(), lack)
    from (
      select format('it lacks %s on %s', privilege, relation::regclass)
      from unnest(relations) relation, unnest(privileges) privilege
      where not has_table_privilege(belay.agent_role(), relation, privilege)
      union all
      select format('row security hides rows of %s from it', c.oid::regclass)
      from pg_class c, pg_roles
      where c.oid = any (relations) and rolname = belay.agent_role() and relrowsecurity and not rolbypassrls
        and (relforcerowsecurity or not pg_has_role(rolname, relowner, 'usage'))
    ) lacks (lack);
end
$$;

-- SQL that runs `statement` as the agents' role. That role cannot read Belay's tables, so `inputs` are the statement's
-- subqueries that do, each of which stands in it in parentheses. They are run first, and their rows are handed over.
-- Those may hold nothing but rows of `relations`, which the role must be able to read for itself.
create or replace function belay.as_agent_sql(
  relations oid[], statement text, columns text, inputs text[], input_columns text, writes boolean)
returns text
language plpgsql stable as $$
declare
  lack text := (select belay.agent_lacks(relations) limit 1);
  handed text[] := '{}';
  input text;
begin
  if lack is not null then
    raise insufficient_privilege using message = lack;
  end if;
  foreach input in array inputs loop
    continue when strpos(statement, '(' || input || ')') = 0;
    handed := handed || format('(select json_agg(handed) from (%s) handed)', input);
    statement := replace(statement, '(' || input || ')',
      format('(select * from json_to_recordset($1[%s]) handed (%s))', cardinality(handed), input_columns));
  end loop;
  return format('select * from belay.as_agent(%L, %L, array[%s]::json[], %L, %L) t (%s)',
    statement, columns, array_to_string(handed, ', '), belay.search_path_for(relations), writes, coalesce(columns, 'nothing text'));
end
$$;

create or replace function belay.move_columns()
returns text
language sql immutable as $$
  select 'id bigint, location tid, old_row text, new_row text'
$$;

-- Every statement that names a user's table or its row type goes through here, and mostly comes out as it went in.
create or replace function belay.with_rights_sql(
  relations oid[], statement text, columns text, inputs text[] default '{}',
  input_columns text default belay.move_columns(),
  writes boolean default false, types oid[] default '{}')
returns text
language plpgsql stable as $$
begin
  return case when belay.runs_agents_code(relations, types)
    then belay.as_agent_sql(relations, statement, columns, inputs, input_columns, writes) else statement end;
end
$$;

-- The path that this connection's role has unless it sets one.
create or replace function belay.default_path()
returns text
language plpgsql set search_path = pg_catalog, pg_temp as $$
begin
  set local search_path to default;
  return nullif(pg_catalog.current_setting('search_path'), '');
end
$$;

create or replace function belay.search_path_for(relations oid[])
returns text
language plpgsql stable as $$
begin
  return (
    select concat_ws(', ', 'pg_catalog', belay.default_path(), string_agg(distinct relnamespace::regnamespace::text, ', '), 'public, pg_temp')
    from pg_class
    where oid = any (relations)
  );
end
$$;

-- Functions behind the user's checks and indexes often name things without their schema. But a path that holds an
-- operator of the agent's would offer it to Belay's own statement too.
create or replace function belay.admins_path_for(relations oid[])
returns text
language plpgsql stable as $$
begin
  if belay.agent_role() is not null then
    if not exists (select from belay.code_on(relations)) or belay.agent_has_code() then
      return 'pg_catalog, pg_temp';
    end if;
  end if;
  return belay.search_path_for(relations);
end
$$;

-- The tables on which this transaction may have deferred triggers pending.
create or replace function belay.deferring_tables()
returns oid[]
language plpgsql as $$
begin
  return array(select relation from belay.write_locks() where belay.has_deferrable_triggers(array[relation]) order by 1);
end
$$;

-- Postgres fires a deferred trigger as whoever is the current role by then, so the agent's are fired as the agent.
-- One can defer another, hence the rounds, until one has written nothing that could.
create or replace function belay.fire_agents_deferred()
returns void
language plpgsql as $$
declare
  tables oid[];
  written text;
  written_before text;
begin
  if belay.agent_role() is null then
    return;
  end if;
  for round in 1..20 loop
    tables := belay.deferring_tables();
    written := array(select (r, pg_relation_filenode(r), belay.rows_counted(r)) from unnest(tables) r);
    if written = written_before or not belay.runs_agents_code(tables) then
      return;
    end if;
    perform from belay.as_agent('set constraints all immediate', null, null, belay.search_path_for(tables), true) t (nothing text);
    written_before := written;
  end loop;
  raise insufficient_privilege using message = 'deferred triggers keep deferring others';
end
$$;

-- SET CONSTRAINTS ALL IMMEDIATE, with the rights that the pending triggers may have.
create or replace function belay.fire_deferred(path text default 'pg_catalog, pg_temp')
returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
begin
  if belay.agent_role() is not null then
    perform belay.fire_agents_deferred();
    path := belay.admins_path_for(belay.deferring_tables());
  end if;
  perform set_config('search_path', path, true);
  set constraints all immediate;
end
$$;
