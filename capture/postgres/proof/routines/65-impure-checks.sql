-- Postgres assumes that a check, an index or a generated column depends on its row alone. One that reads the session or
-- other rows may pass in the drill, which runs in the agent's session, and fail in the undo.

-- Whether a stored expression calls current_setting, session_user, or a function that someone could have written so.
create or replace function belay.may_be_impure(tree text)
returns boolean
language plpgsql stable strict as $$
begin
  if tree ~ ':funcid (2077|3294) |SQLVALUEFUNCTION :op 11 ' then
    return true;
  elsif tree !~ 'funcid \d{5}' then
    return false;
  end if;
  return exists (
    select from pg_proc
    where oid = any (array(select belay.oids_in(tree, '(?:op)?funcid'))) and oid >= 16384
      and (prolang not in (12, 13) or provolatile <> 'i')); -- internal, C
end
$$;

create or replace function belay.lax_domain_checks()
returns oid[]
language plpgsql stable as $$
begin
  return array(
    select oid from pg_constraint
    where conrelid = 0 and oid >= 16384 and (not convalidated or belay.may_be_impure(conbin::text)) order by oid);
end
$$;

-- Such expressions, and the triggers that replica mode does not silence, as far as writing the tables can run them.
create or replace function belay.impure_parts(relations oid[])
returns table (relation oid, id oid, kind text, name name, tree text, definition text)
language plpgsql stable rows 1 as $$
declare
  domain_checks constant oid[] := belay.lax_domain_checks();
begin
  return query
    select conrelid, oid, 'check', conname, conbin::text, pg_get_constraintdef(oid)
    from pg_constraint where conrelid = any (relations) and belay.may_be_impure(conbin::text)
    union all
    select r, c.oid, 'domain check', conname, conbin::text, pg_get_constraintdef(c.oid)
    from pg_constraint c, unnest(relations) r
    where c.oid = any (domain_checks) and contypid = any (belay.types_within((select reltype from pg_class where oid = r)))
    union all
    select indrelid, indexrelid, 'index', (select relname from pg_class where oid = indexrelid), concat(indexprs, indpred), ''
    from pg_index where indrelid = any (relations) and belay.may_be_impure(concat(indexprs, indpred))
    union all
    select adrelid, oid, 'generated column', attname, adbin::text, ''
    from pg_attrdef, lateral (select * from pg_attribute where attrelid = adrelid and attnum = adnum offset 0) a
    where adrelid = any (relations) and attgenerated <> '' and belay.may_be_impure(adbin::text)
    union all
    select tgrelid, oid, 'trigger', tgname, concat(':funcid ', tgfoid, ' ', tgqual), pg_get_triggerdef(oid)
    from pg_trigger
    where tgrelid = any (relations) and case when tgenabled in ('A', 'R') and not tgisinternal
      and tgname not in ('belay_capture', 'belay_truncate') then belay.can_silence_triggers() end;
end
$$;

create or replace function belay.body_of(routine oid, view oid)
returns text
language sql stable as $$
  select coalesce(
    (select coalesce(pg_get_function_sqlbody(oid), prosrc) from pg_proc where oid = routine and oid >= 16384 and prolang not in (12, 13)),
    (select pg_get_viewdef(oid) from pg_class where oid = view and relkind = 'v'))
$$;

-- The source of the functions that a stored expression can reach, and the tables that they name. It goes by the words in
-- each body, so it finds too much rather than too little.
create or replace function belay.reach_of(tree text, out source text, out tables oid[], out is_volatile boolean)
language plpgsql stable set jit = off as $$
begin
  with recursive reached (routine, relation) as (
    select belay.oids_in(tree, '(?:op)?funcid'), null::oid
    union
    select named.*
    from reached r,
      belay.body_of(r.routine, r.relation) body,
      regexp_matches(body, '"([^"]+)"|(\w+)', 'g') word,
      lateral (select coalesce(word[1], lower(word[2]))::name offset 0) w (name),
      lateral (
        select oid, null::oid from pg_proc where proname = w.name and oid >= 16384
        union all
        select null, oid from pg_class where relname = w.name and oid >= 16384 and relkind in ('r', 'p', 'v')
          and body ~* '\m(from|table)\M') named)
  select string_agg(belay.body_of(routine, relation), E'\n'),
    coalesce(array_agg(relation) filter (where relation is not null), '{}'),
    coalesce(bool_or((select provolatile = 'v' from pg_proc where oid = routine and oid >= 16384)), false)
  into source, tables, is_volatile
  from reached;
end
$$;

-- Whether Postgres might refuse a row that one of the tables once held: a row from before a NOT VALID constraint may not
-- be allowed back, and a function may have changed its mind.
create or replace function belay.has_lax_checks(relations oid[])
returns boolean
language plpgsql stable as $$
begin
  return exists (select from pg_constraint where conrelid = any (relations) and not convalidated)
    or exists (
      select from belay.impure_parts(relations)
      where kind in ('check', 'domain check')
        or (select tables <> '{}' or source ~* 'current_setting|\m(show|session_user)\M' from belay.reach_of(tree)));
end
$$;

-- Whether a generated column's function could have been replaced since a value was stored.
create or replace function belay.may_generate_otherwise(relations oid[])
returns boolean
language plpgsql stable as $$
begin
  return exists (
    select from pg_attrdef, lateral (select attgenerated from pg_attribute where attrelid = adrelid and attnum = adnum offset 0) a
    where adrelid = any (relations) and case when attgenerated <> '' then belay.may_be_impure(adbin::text) end);
end
$$;

-- Whether an undo, which logs in afresh as the present role, would find a setting as it is now.
create or replace function belay.is_same_in_undo(setting text)
returns boolean
language plpgsql stable as $$
begin
  return coalesce(
    (select true from belay.pinned_settings() p where lower(p.name) = lower($1)),
    (select s.source not in ('session', 'client') and (s.source !~ 'user' or session_user = current_user)
     from pg_settings s where lower(s.name) = lower($1)),
    current_setting($1, true) is not distinct from (
      select substr(entry, length($1) + 2)
      from pg_db_role_setting, unnest(setconfig) entry
      where setdatabase in (0, (select oid from pg_database where datname = current_database()))
        and setrole in (0, (select oid from pg_roles where rolname = current_user)) and starts_with(lower(entry), lower($1) || '=')
      order by setrole desc, setdatabase desc limit 1));
end
$$;

-- What the source reads that this session has and an undo's would not.
create or replace function belay.session_reads(source text, tables oid[])
returns setof text
language sql stable as $$
  select coalesce('the setting ' || name || ', which only this session has', 'a setting whose name it works out')
  from regexp_matches(source, $re$\mcurrent_setting"?\s*\(\s*(?:'([\w.]+)'(?=\s*(?:::\s*text\s*)?[,)]))?|\mshow\s+(\w+\.[\w.]+)$re$, 'gi') found,
    coalesce(found[1], found[2]) name
  where case when name is null then true else not belay.is_same_in_undo(name) end
  union all
  select 'session_user' where session_user <> current_user and source ~* '\msession_user\M'
  union all
  select format(case when row_security_active(oid) then '%s under row security' else 'the temporary table %s' end, oid::regclass)
  from pg_class where oid = any (tables) and (row_security_active(oid) or relnamespace = pg_my_temp_schema())
$$;

-- Whether the tables hold rows of any that are read.
create or replace function belay.holds_rows_of(relations oid[], read oid[])
returns boolean
language sql stable as $$
  select read && (relations || array(select belay.ancestors(r) from unnest(relations) r))
$$;

-- Those of the tables that this transaction has scanned, in its drill too. A name in a function may be only a parameter's.
create or replace function belay.scanned_among(tables oid[])
returns setof oid
language sql stable as $$
  select oid from pg_class c
  where oid = any (tables) and (relkind = 'p' or pg_stat_get_xact_numscans(oid) > 0
    or exists (select from pg_index where indrelid = c.oid and pg_stat_get_xact_numscans(indexrelid) > 0))
$$;

-- Why a drill that passed says nothing about the undo, or null. `moves` has, for each table, how many rows the inverse
-- inserts or updates. A volatile function sees the rows that its statement has written so far: their order may differ in
-- the undo, and a drill on copies writes none.
create or replace function belay.doubt_about_drill(relations oid[], moves jsonb, on_copies boolean)
returns text
language plpgsql stable as $$
begin
  return (
    select format('%s %I of %s reads %s, so its undo could fail where the drill passed', kind, name, relation::regclass, what)
    from belay.impure_parts(relations) p, belay.reach_of(tree) r, coalesce((moves -> relation::text)::bigint, 0) written,
      lateral (
        select belay.session_reads(concat(definition, ' ', source), case when kind = 'trigger' then '{}' else tables end)
        union all
        -- The undo would store what the function gives by then.
        select format('the table %s', scanned::regclass) from belay.scanned_among(tables) scanned
        where kind = 'generated column' or kind = 'index' and (select indisunique from pg_index where indexrelid = p.id)
        union all
        select 'other rows that this transaction wrote'
        where case kind
          when 'domain check' then belay.holds_rows_of(relations, tables)
          when 'check' then is_volatile and (written > 1 and belay.holds_rows_of(array[relation], tables)
            or on_copies and belay.holds_rows_of(array_remove(relations, relation), tables)) end) reads (what)
    -- Removing a row evaluates nothing but its domains and triggers.
    where written > 0 or kind in ('domain check', 'trigger')
    limit 1);
end
$$;

-- By table, how many rows this transaction has written so far.
create or replace function belay.rows_written()
returns jsonb
language plpgsql as $$
begin
  return (select coalesce(jsonb_object_agg(relation, belay.rows_counted(relation)), '{}') from belay.write_locks());
end
$$;

-- The same doubt about the inverse of a schema change, which has just run: it has evaluated what it made from `first_oid`
-- on, and all of a table that it has written since belay.rows_written gave `earlier`.
create or replace function belay.doubt_about_schema_drill(first_oid oid, earlier jsonb)
returns text
language plpgsql as $$
declare
  filled constant oid[] := array(
    select relation
    from (select distinct relation from pg_lock_status() where pid = pg_backend_pid() and relation >= 16384 and mode <> 'AccessShareLock') l
    where (select case when relkind in ('r', 'm') and relnamespace <> 'belay'::regnamespace then pg_relation_size(oid) > 0 end
           from pg_class where oid = relation));
begin
  if filled = '{}' then
    return null;
  end if;
  return (
    select belay.doubt_about_drill(array_agg(relation), jsonb_object_agg(relation, 1), false)
    from belay.impure_parts(filled)
    where id >= first_oid or belay.rows_counted(relation) > coalesce((earlier -> relation::text)::bigint, 0)
    having count(*) > 0);
end
$$;

-- The checks that a plan cannot judge beforehand, since they read rows that the undo itself puts back.
create or replace function belay.checks_on_moving_rows(relations oid[])
returns table (relation oid, reason text)
language sql stable as $$
  select relation, format('it would fail check %I', name)
  from belay.impure_parts(relations), belay.reach_of(tree)
  where kind = 'check' and belay.holds_rows_of(relations, tables)
$$;
