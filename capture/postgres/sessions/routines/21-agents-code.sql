-- Whether reading or writing a table could run code of the agent's making. It matters only where the agents' role is a
-- lesser one than Belay's. 22-as-agent.sql runs such statements.

-- Null where the agents' role could become the present one anyway. An undo's connection is told the role by a setting.
create or replace function belay.agent_role()
returns name
language sql stable as $$
  select case
    when not pg_has_role(session_user, current_user, 'member') then session_user
    when not pg_has_role(nullif(current_setting('belay.agent_role', true), ''), current_user, 'member')
      then current_setting('belay.agent_role')::name
  end
$$;

-- The tables, and those that their foreign keys' actions write to.
create or replace function belay.with_cascades(relations oid[])
returns oid[]
language plpgsql stable as $$
begin
  return array(
    with recursive reached (relation) as (
      select unnest(relations)
      union
      select conrelid
      from reached
      join pg_constraint on confrelid = relation and (confdeltype not in ('a', 'r') or confupdtype not in ('a', 'r'))
    )
    select relation from reached order by 1);
end
$$;

-- The OIDs in those fields of a stored expression whose names match.
create or replace function belay.oids_in(tree text, field text)
returns setof oid
language sql immutable rows 2 as $$
  select found[1]::oid from regexp_matches(tree, ':' || field || ' (\d+)', 'g') found
$$;

-- Each piece of code that the tables or types can run, unless it only computes. `by_agent`: the agents' role could have
-- put it there, or can replace it. `opaque`: it may call anything, by name.
-- Even a SELECT runs some, since the planner works out the constant parts of index expressions and checks.
create or replace function belay.code_on(relations oid[], types oid[] default '{}')
returns table (by_agent boolean, opaque boolean)
language plpgsql stable set jit = off set plan_cache_mode = force_generic_plan set enable_seqscan = off set work_mem = '1MB' as $$
declare
  agent name := belay.agent_role();
  family oid[] := relations || array(select belay.ancestors(r) from unnest(relations) r);
  written oid[] := belay.with_cascades(relations);
begin
  return query
    with recursive
    fired as (
      select tgfoid, tgqual::text, tgrelid
      from pg_trigger
      where tgrelid = any (written) and not tgisinternal and tgenabled <> 'D'
        and tgfoid not in ('belay.capture_row'::regproc, 'belay.capture_truncate'::regproc)
        -- A cascade runs BEFORE triggers as its table's owner, and leaves AFTER triggers to the statement's role.
        and case when tgrelid <> all (relations) then tgtype & 2 = 0
          when tgenabled <> 'O' or tgdeferrable then true
          else not (belay.has_user_triggers(array[tgrelid]) and belay.can_silence_triggers()) end),
    expression (tree, authored) as (
      select tree, pg_has_role(agent, relowner, 'member')
      from (
        select conrelid, conbin::text from pg_constraint where conrelid = any (family)
        union all select indrelid, concat(indexprs, indpred) from pg_index where indrelid = any (family)
        union all select adrelid, adbin::text from pg_attrdef where adrelid = any (family)
        union all select stxrelid, stxexprs::text from pg_statistic_ext where stxrelid = any (family)
        union all select partrelid, partexprs::text from pg_partitioned_table where partrelid = any (family)
        union all select tgrelid, ':funcid ' || tgfoid from fired
      ) part (relation, tree),
        lateral (select relowner from pg_class where oid = relation offset 0) c
      where tree <> ''
      union all
      select tgqual, has_table_privilege(agent, tgrelid, 'trigger') from fired where tgqual is not null),
    used (type) as (
      select type from (
        select unnest(types)
        union all select reltype from pg_class where oid = any (relations)
        union all select belay.oids_in(tree, '\w*type(?:id)?') from expression
      ) named (type)
      where type >= 16384
      union
      select inside
      from used, lateral (select * from pg_type where oid = type offset 0) t, lateral (
        values (typelem), (typbasetype)
        union all select atttypid from belay.columns(typrelid)
        union all select rngsubtype from pg_range where rngtypid = type
        union all select rngtypid from pg_range where rngmultitypid = type
        union all select belay.oids_in(conbin::text, '\w*type(?:id)?') from pg_constraint where contypid = type
      ) i (inside)
      where inside >= 16384),
    code (tree, authored) as (
      select * from expression
      union all select conbin::text, false from pg_constraint where contypid = any (array(select type from used))
      union all select ':funcid ' || rngsubdiff::oid, false from pg_range where rngtypid = any (array(select type from used))
      union all select ':funcid ' || castfunc, false from pg_cast
        where oid >= 16384 and (castsource = any (array(select type from used)) or casttarget = any (array(select type from used))))
    select authored or pg_has_role(agent, proowner, 'member'), not native
    from code, belay.oids_in(tree, '(?:op)?funcid') called, lateral (
      select *, oid < 16384 or prolang in (12, 13) as native from pg_proc where oid = called offset 0) p -- internal, C
    where not (native and (provolatile = 'i'
      or proname ~ '^(now|nextval|random|gen_random_uuid|uuid\w+|\w+_timestamp|(timestamp|date|interval)\w*)$'))
    union all
    -- The planner may put an operator's negator in its place.
    select true, true
    from code, belay.oids_in(tree, 'opno') called, lateral (select oprowner from pg_operator where oid = called offset 0) o
    where called >= 16384 and pg_has_role(agent, oprowner, 'member')
    union all
    -- Their owner can add a check or an attribute at any moment, with no lock on the table.
    select pg_has_role(agent, typowner, 'member'), false
    from used, lateral (select * from pg_type where oid = type offset 0) t
    where typtype in ('d', 'c') and typrelid <> all (family)
    union all
    select pg_has_role(agent, (select relowner from pg_class where oid = ev_class), 'member'), true
    from pg_rewrite where ev_class = any (written);
end
$$;

-- Whether the agents' role has made anything that someone else's function could come upon by its name.
create or replace function belay.agent_has_code()
returns boolean
language plpgsql stable as $$
declare
  roles oid[] := array(select oid from pg_roles where pg_has_role(belay.agent_role(), oid, 'member'));
begin
  return exists (
      select from pg_proc
      where oid >= 16384 and proowner = any (roles) and oid is distinct from belay.intact_runner())
    or exists (select from pg_operator where oid >= 16384 and oprowner = any (roles))
    or exists (select from pg_type where oid >= 16384 and typtype = 'd' and typowner = any (roles))
    or exists (select from belay.code_on(array(select oid from pg_class where oid >= 16384 and relowner = any (roles))));
end
$$;

create or replace function belay.runs_agents_code(relations oid[], types oid[] default '{}')
returns boolean
language plpgsql stable as $$
begin
  if belay.agent_role() is null then
    return false;
  -- The agent's own old snapshot would not show what it has added to its tables from another connection.
  elsif belay.agent_role() = session_user and current_setting('transaction_isolation') in ('repeatable read', 'serializable')
    and exists (select from pg_class where oid = any (relations) and pg_has_role(session_user, relowner, 'member'))
  then
    return true;
  end if;
  return (
    select case when bool_or(by_agent) then true when bool_or(opaque) then belay.agent_has_code() else false end
    from belay.code_on(relations, types));
end
$$;

-- Those of the tables that run the agent's code, and those that foreign keys tie to them and that the agent may write.
create or replace function belay.agents_share(relations oid[])
returns oid[]
language plpgsql stable as $$
begin
  if not belay.runs_agents_code(relations) then
    return '{}';
  end if;
  return array(
    with recursive
    member as (select relation, coalesce(pg_partition_root(relation)::oid, relation) as root from unnest(relations) relation),
    tie as (
      select array[coalesce(pg_partition_root(conrelid)::oid, conrelid), coalesce(pg_partition_root(confrelid)::oid, confrelid)] as ends
      from pg_constraint where contype = 'f' and conrelid = any (relations)),
    share (root) as (
      select root from member where belay.runs_agents_code(array[relation])
      union
      select member.root from share join tie on share.root = any (ends) join member on member.root = any (ends)
      where not exists (select from belay.agent_lacks(array[relation], '{SELECT,INSERT,UPDATE,DELETE}')))
    select relation from member join share using (root));
end
$$;

-- What an undo that runs the agent's code would lack. It also reads the tables at the far end of their foreign keys.
create or replace function belay.agents_missing_privileges(relations oid[])
returns text[]
language plpgsql stable as $$
declare
  share oid[];
  neighbours oid[];
begin
  if belay.agent_role() is null or relations = '{}' then
    return '{}';
  end if;
  share := belay.agents_share(relations);
  neighbours := array(
    select distinct far from pg_constraint, unnest(array[conrelid, confrelid]) far
    where contype = 'f' and array[conrelid, confrelid] && relations and far <> all (relations));
  neighbours := case when neighbours <> '{}' and belay.runs_agents_code(neighbours) then array(
    select far from unnest(neighbours) far where belay.sees_all_rows(far) and belay.runs_agents_code(array[far])) else '{}' end;
  if share || neighbours = '{}' then
    return '{}';
  end if;
  return array(
    select belay.agent_lacks(share, '{SELECT,INSERT,UPDATE,DELETE}')
    union all select belay.agent_lacks(neighbours)
    union all select obstacle from belay.runner_obstacle() obstacle where obstacle is not null);
end
$$;
