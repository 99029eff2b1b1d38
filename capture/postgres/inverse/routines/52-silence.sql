-- Writing rows without the user's triggers, whose effects have images of their own and must not happen again.

-- By a SET statement, because Supabase allows it in no other way.
create or replace function belay.set_replication_role(wanted text)
returns void
language plpgsql as $$
begin
  -- Changing it discards every cached plan.
  if current_setting('session_replication_role') <> wanted then
    execute format('set local session_replication_role = %L', wanted);
  end if;
end
$$;

-- It tries, since such a host's permission is not in the catalog. Setting the present value discards no plan.
create or replace function belay.can_silence_triggers()
returns boolean
language plpgsql as $$
begin
  execute format('set local session_replication_role = %L', current_setting('session_replication_role'));
  return true;
exception when insufficient_privilege then
  return false;
end
$$;

-- The user's triggers and rules that those kinds of move would set off.
create or replace function belay.set_off_by(kinds bigint[])
returns table (relation oid, what text, name name, state "char", routine oid)
language plpgsql stable rows 2 as $$
begin
  return query
    select tgrelid, 'trigger', tgname, tgenabled, tgfoid
    from unnest(kinds) kind, lateral (select * from pg_trigger where tgrelid = belay.table_of_kind(kind) offset 0) t
    where tgtype & (2 << (kind % 4)::integer) > 0 and not tgisinternal and tgenabled in ('O', 'A')
      and tgname not in ('belay_capture', 'belay_truncate')
    union
    select ev_class, 'rule', rulename, ev_enabled, null
    from unnest(kinds) kind, lateral (select * from pg_rewrite where ev_class = belay.table_of_kind(kind) offset 0) r
    where ev_type = ('{3,4,2}'::"char"[])[kind % 4] and ev_enabled in ('O', 'A');
end
$$;

create or replace function belay.has_user_triggers(relations oid[])
returns boolean
language plpgsql stable as $$
begin
  return exists (select from belay.set_off_by(belay.kinds_on(relations)) where state = 'O');
end
$$;

create or replace function belay.has_deferrable_triggers(relations oid[])
returns boolean
language plpgsql stable as $$
begin
  return exists (select from pg_trigger where tgrelid = any (relations) and tgdeferrable and tgname <> 'belay_seal');
end
$$;

create or replace function belay.owns(relation oid)
returns boolean
language plpgsql stable as $$
begin
  return (select pg_has_role(relowner, 'usage') from pg_class where oid = relation);
end
$$;

-- Runs ALTER TABLE statements, which Postgres refuses while a table has deferred triggers pending.
create or replace function belay.alter_tables(statements text[])
returns void
language plpgsql as $$
declare
  statement text;
begin
  if cardinality(statements) > 0 and belay.anything_deferrable() then
    perform belay.fire_deferred('pg_catalog, public, pg_temp');
    set constraints all deferred;
  end if;
  foreach statement in array coalesce(statements, '{}') loop
    perform belay.run_own_ddl(statement);
  end loop;
end
$$;

-- A temporary table like this one, with no trigger, rule, reference or policy. It goes with the transaction or subtransaction.
create or replace function belay.copy_of(relation oid)
returns text
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
  copy text := format('pg_temp.belay_copy_%s', relation);
  statement text;
begin
  if to_regclass(copy) is not null then
    return copy;
  end if;
  -- LIKE cannot carry over a check or an index of the whole row. The caller has read those.
  statement := format('create temporary table %s (like %s including generated %s %s, "move location" tid) on commit drop',
    copy, relation::regclass,
    case when not exists (select from pg_constraint where conrelid = relation and conbin::text ~ ':varattno (0|-)') then 'including constraints' end,
    -- Indexes are slow to make. They matter where the order of two updates does, or where they work something out.
    (select 'including indexes' from pg_index where indrelid = relation
     having bool_or((indisunique or indisexclusion) and indexrelid is distinct from belay.key_index(relation) or num_nonnulls(indexprs, indpred) > 0)
       and not bool_or(concat(indexprs, indpred) ~ ':varattno 0')));
  -- Making an index works out its constant parts.
  if belay.runs_agents_code(array[relation]) then
    statement := belay.as_agent_sql(array[relation], statement, null, '{}', null, true);
  elsif belay.agent_role() is not null and not exists (select from belay.agent_lacks(array[relation])) then
    statement := statement || format('; grant all on %s to %I', copy, belay.agent_role());
  end if;
  perform set_config('search_path', belay.admins_path_for(array[relation]), true);
  perform belay.run_own_ddl(statement);
  return copy;
end
$$;

-- Puts into a table's copy the rows that its moves will remove or update.
create or replace function belay.fill_copy(relation oid, source text)
returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
  statement text;
begin
  select format('insert into %s (%s "move location") select %s location from (select location, old_row::%s as r from (%s) i where old_row is not null offset 0) m',
    belay.copy_of(relation), string_agg(format('%I,', attname), ' '), string_agg(format('(r).%I,', attname), ' '),
    relation::regclass, format(source, relation))
  into statement
  from belay.written_columns(relation, false);
  statement := belay.with_rights_sql(array[relation], statement, null, array[format(source, relation)], writes => true);
  perform set_config('search_path', belay.admins_path_for(array[relation]), true);
  execute statement;
end
$$;
