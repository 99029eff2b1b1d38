-- Keeping the drill of a schema change out of the application's way. `schema/drill-locks.ts` decides.

create or replace function belay.exclusive_locks()
returns setof oid
language plpgsql as $$
begin
  return query
    select relation from pg_lock_status()
    where pid = pg_backend_pid() and locktype = 'relation' and mode = 'AccessExclusiveLock';
end
$$;

-- Each is given by its name or its OID.
create or replace function belay.relations_in(list jsonb)
returns oid[]
language plpgsql stable as $$
begin
  return (select array(select regclassin(relation::cstring)::oid from jsonb_array_elements_text(list) relation));
end
$$;

-- Adding a check to one of these domains locks and reads these tables.
create or replace function belay.tables_storing(domains oid[])
returns setof oid
language plpgsql stable set enable_seqscan = off set jit = off as $$
begin
  if domains = '{}' then
    return;
  end if;
  return query
    with recursive derived (oid) as (
      select unnest(domains)
      union
      select t.oid from pg_type t join derived on typbasetype = derived.oid
    )
    select distinct c.oid
    from derived
    join pg_depend on refclassid = 'pg_type'::regclass and refobjid = derived.oid and classid = 'pg_class'::regclass
    join pg_class c on c.oid = objid
    where relkind in ('r', 'm');
end
$$;

-- Whether Postgres reads a check back as it printed it. Tried on an empty copy of the table, which is rolled back.
create or replace function belay.check_reads_back(relation regclass, constraint_id oid, definition text)
returns boolean
language plpgsql set client_min_messages = error set standard_conforming_strings = on as $$
declare
  -- Reading a check can run a domain's code, and the agents' role has no place but pg_temp for the copy.
  copy text := format('%s.%I', case when belay.runs_agents_code(array[relation]) then 'pg_temp' else 'belay' end, 'copy_' || pg_backend_pid());
  same boolean;
begin
  execute belay.with_rights_sql(array[relation],
    format('create table %1$s (like %2$s); alter table %1$s add constraint copied %3$s', copy, relation, definition), null, writes => true);
  select pg_get_constraintdef(oid, true) = pg_get_constraintdef(constraint_id, true) || ' NOT VALID' into same
  from pg_constraint where conrelid = copy::regclass and conname = 'copied';
  raise sqlstate 'BL000';
exception
  when sqlstate 'BL000' then return same;
  when lock_not_available then raise;
  when others then return false;
end
$$;

-- What a drill would cost the application, and whether anything here could stop an inverse of a known form.
-- request: tables and sequences, which the inverse alters; others, domains and remakes, which lead to more that it locks; reads, whether it
-- reads the tables; validated, a constraint that it adds again as NOT VALID.
create or replace function belay.weigh_schema_drill(request jsonb)
returns jsonb
language plpgsql set enable_seqscan = off set jit = off as $$
declare
  tables oid[] := belay.relations_in(request -> 'tables');
  storing oid[] := array(select belay.tables_storing(belay.texts(request -> 'domains')::oid[]))
    || array(select unnest(belay.relations_remade(root)) from unnest(belay.texts(request -> 'remakes')) root);
  borrowed text[] := array(
    select oid::regclass::text from pg_class
    where oid = any (belay.relations_in(request -> 'others') || storing)
      and oid not in (select belay.exclusive_locks())
    order by 1);
  image_bytes bigint;
  unhindered boolean;
begin
  if borrowed = '{}' then
    return jsonb_build_object('borrowed', borrowed);
  end if;
  select sum(pg_column_size(i)) into image_bytes from belay.open_images() i where step >= belay.note('step')::integer;
  unhindered := image_bytes is null
    and not exists (select from pg_event_trigger where evtenabled <> 'D' and evtevent in ('ddl_command_start', 'ddl_command_end', 'sql_drop')
      and (evttags is null or evttags && '{ALTER TABLE,DROP TABLE,DROP INDEX,DROP TRIGGER,DROP SEQUENCE,COMMENT}'))
    and not exists (select from pg_depend where classid = 'pg_class'::regclass and objid = any (tables) and deptype = 'e')
    and not exists (
      select from pg_class
      where oid = any (tables) and not (pg_has_role(relowner, 'usage') and has_schema_privilege(relnamespace, 'usage')));

  if unhindered and request ? 'validated' then
    select case
      when exists (select from pg_inherits where conrelid in (inhrelid, inhparent) or confrelid = inhparent) then false
      when contype = 'f' then has_table_privilege(confrelid, 'references')
        and (select has_schema_privilege(relnamespace, 'usage') from pg_class where oid = confrelid)
      else contype = 'c' and belay.check_reads_back(conrelid, oid, request #>> '{validated,definition}') end
    into unhindered from pg_constraint where oid = (request #>> '{validated,oid}')::oid;
  end if;

  return jsonb_build_object('borrowed', borrowed, 'unhindered', unhindered, 'bytes', coalesce(image_bytes, 0) + (
    select coalesce(sum(pg_relation_size(oid)), 0) from pg_class
    where (request -> 'reads')::boolean and oid = any (tables || storing) and relkind in ('r', 'm')));
end
$$;

-- Like the drill of rows, it looks again a few times and never stands in a lock's queue, where others would line up behind it.
create or replace function belay.schema_drill_task(request jsonb)
returns jsonb
language plpgsql set lock_timeout = '1ms' as $$
begin
  for pause in 0..4 loop
    perform pg_sleep(0.005 * pause * pause);
    begin
      return case request ->> 'task' when 'weigh' then belay.weigh_schema_drill(request) else belay.drill_schema_change(request) end;
    exception when lock_not_available then
      continue;
    end;
  end loop;
  perform belay.give_way();
end
$$;
