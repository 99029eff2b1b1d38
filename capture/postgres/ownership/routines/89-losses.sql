-- Whether a drop, a TRUNCATE or a write without WHERE loses anything but the run's own work. The answers are typed in
-- gateway/sql/commit/exemptions.ts. `latest` asks after the statement has run, about the rows that it really took.

create or replace function belay.worst_loss(losses text[])
returns text
language sql immutable as $$
  select coalesce((select loss from unnest(losses) loss order by loss = 'empty', loss = 'own', loss <> 'rows' limit 1), 'empty')
$$;

-- What a query of the table reads. A drop or a TRUNCATE names the tables that inherit from it by itself.
create or replace function belay.tables_losing(relation oid, op text)
returns oid[]
language sql stable as $$
  select array(
    select oid from pg_class
    where relkind <> 'p' and oid = any (case
      when op in ('update', 'delete') or (select relkind = 'p' from pg_class where oid = relation) then belay.with_descendants(relation)
      else array[relation] end))
$$;

-- In one table's own rows. `names` are the columns that lose their values, or null for whole rows.
create or replace function belay.loss_in_rows(relation oid, op text, names text[], latest boolean)
returns text
language plpgsql as $$
declare
  made smallint[];
  numbers smallint[];
begin
  if (select relkind <> 'r' from pg_class where oid = relation) then
    return 'rows';
  elsif latest then
    if not exists (select from belay.own_images(relation) where is_latest and (old_row is not null or cause = 'x')) then
      return 'empty';
    end if;
  -- An UPDATE or a DELETE reaches only the rows in its snapshot. The others take newer ones too, unless no one else
  -- can see the table yet.
  elsif op not in ('update', 'delete') and current_setting('transaction_isolation') in ('repeatable read', 'serializable')
    and pg_relation_size(relation) > 0 and (select age(xmin) > 0 from pg_attribute where attrelid = relation and attname = 'tableoid')
  then
    return 'snapshot';
  elsif not belay.has_row(relation, 'true') then
    return 'empty';
  end if;

  made := belay.made_in(relation);
  -- A column that is missing is one that the statement adds first, or that Postgres will object to.
  numbers := array(select attnum from belay.columns(relation) where attname = any (names));
  if names is not null and numbers = '{}' and not latest then
    return 'own';
  elsif belay.is_default_run() and not latest then
    return case when 0 = any (made) or names is not null and numbers <@ made then 'default-run' else 'rows' end;
  elsif latest or 0 = any (made) then
    if not belay.others_wrote_table(relation, 0 = any (made), latest) then
      return 'own';
    end if;
  end if;

  if names is null or not numbers <@ made then
    return case when latest or 0 = any (made) then 'others' else 'rows' end;
  end if;
  return case when exists (select from unnest(numbers) n where belay.others_wrote_column(relation, n, latest)) then 'others' else 'own' end;
exception when insufficient_privilege then
  return 'hidden';
end
$$;

-- Also in the tables that foreign keys carry the write on to.
create or replace function belay.loss_in(relation oid, op text, names text[], latest boolean, followed oid[])
returns text
language plpgsql as $$
declare
  leaf oid;
  key record;
  losses text[] := '{}';
  loss text;
begin
  foreach leaf in array belay.tables_losing(relation, op) loop
    loss := belay.loss_in_rows(leaf, op, names, latest);
    if loss not in ('empty', 'own') then
      return loss;
    end if;
    losses := losses || loss;
    continue when loss = 'empty' or op not in ('update', 'delete');
    for key in
      select oid, conrelid, op = 'delete' and confdeltype = 'c' as deletes,
        array(select attname::text from belay.columns(conrelid) where attnum = any (conkey)) as names
      from pg_constraint
      where oid in (select tgconstraint from pg_trigger where tgrelid = leaf) and confrelid = leaf and oid <> all (followed)
        and case op when 'delete' then confdeltype else confupdtype end in ('c', 'n', 'd')
        and (names is null or exists (select from belay.columns(leaf) where attnum = any (confkey) and attname = any (names)))
    loop
      -- Rows that refer to nothing are out of its reach.
      continue when not latest and not exists (
        select from unnest(belay.tables_losing(key.conrelid, op)) referring
        where belay.has_row(referring, (select string_agg(format('num_nulls(t.%I) = 0', name), ' and ') from unnest(key.names) name)));
      loss := belay.loss_in(key.conrelid, case when key.deletes then 'delete' else 'update' end,
        case when not key.deletes then key.names end, latest, followed || key.oid);
      if loss not in ('empty', 'own') then
        return 'cascade';
      end if;
    end loop;
  end loop;
  return belay.worst_loss(losses);
exception when insufficient_privilege then
  return 'hidden';
end
$$;

-- An attribute's values lie in the columns of its type. Inside an array or another type, any value might hold one.
create or replace function belay.loss_in_attribute(type oid, attribute text)
returns text
language plpgsql as $$
begin
  return belay.worst_loss(array(
    with recursive holder (oid) as (
      select type
      union
      select case when classid = 'pg_type'::regclass then objid else (select reltype from pg_class where oid = objid) end
      from holder join pg_depend on refclassid = 'pg_type'::regclass and refobjid = holder.oid
      where classid in ('pg_type'::regclass, 'pg_class'::regclass)
    )
    select case
      when belay.has_row(attrelid, format('num_nulls((t.%I)%s) = 0', attname, case when atttypid = type then '.' || quote_ident(attribute) end))
      then belay.loss_in_rows(attrelid, 'drop', array[attname::text], false) else 'empty' end
    from holder
    join pg_depend on refclassid = 'pg_type'::regclass and refobjid = holder.oid and classid = 'pg_class'::regclass
    join pg_attribute on attrelid = objid and attnum = objsubid
    where (select relkind = 'r' and relpersistence <> 't' from pg_class where oid = attrelid)
    union all
    select belay.loss_in(objid, 'drop', array[attribute], false, '{}')
    from pg_depend join pg_class c on c.oid = objid
    where refclassid = 'pg_type'::regclass and refobjid = type and classid = 'pg_class'::regclass and objsubid = 0 and reloftype = type));
exception when insufficient_privilege then
  return 'hidden';
end
$$;

create or replace function belay.weigh_loss(relation oid, op text, names text[], latest boolean, locked oid[])
returns jsonb
language plpgsql as $$
declare
  class pg_class := (select c from pg_class c where oid = relation);
  firm boolean := true;
  loss text;
begin
  if latest and op = 'drop' then
    -- The table was not locked beforehand, so all is well only if the statement passed it by.
    loss := case when class.oid is null or exists (select unnest(names) except select attname from belay.columns(relation))
      then 'rows' else 'empty' end;
  elsif class.oid is null then
    loss := case when latest then 'empty' else 'rows' end;
  elsif class.relkind = 'c' then
    loss := belay.loss_in_attribute(class.reltype, names[1]);
  elsif op = 'drop' and exists (select from belay.columns(relation) where attname = any (names) and attgenerated <> '') then
    loss := 'empty';
  else
    loss := belay.loss_in(relation, op, names, latest, '{}');
    firm := belay.tables_losing(relation, op) <@ locked;
  end if;
  return jsonb_build_object('oid', relation::bigint, 'name', relation::regclass::text, 'loss', loss, 'firm', firm);
end
$$;

-- request: key; latest; losses, each with op, columns, and a table's oid or its schema and name.
create or replace function belay.weigh_losses(request jsonb)
returns jsonb
language plpgsql security definer set jit = off as $$
declare
  locked oid[];
  answers jsonb;
begin
  perform belay.require_gateway(request ->> 'key');
  locked := array(select relation from belay.write_locks() where altered);
  begin
    answers := to_jsonb(array(
      select belay.weigh_loss(
        coalesce((loss ->> 'oid')::oid, (
          select c.oid from pg_class c join pg_namespace n on n.oid = relnamespace
          where relname = (loss ->> 'name')::name and nspname = (loss ->> 'schema')::name)),
        loss ->> 'op', belay.texts(loss -> 'columns'), (request -> 'latest')::boolean, locked)
      from jsonb_array_elements(request -> 'losses') with ordinality listed (loss, place)
      order by place));
    -- Lets go of the tables that were read. A statement that had to strengthen those locks could deadlock.
    raise sqlstate 'BL000';
  exception when sqlstate 'BL000' then
    return answers;
  end;
end
$$;
