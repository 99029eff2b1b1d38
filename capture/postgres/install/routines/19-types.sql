-- What the other routines need to know about a column's type.

create or replace function belay.base_type(type oid)
returns oid
language plpgsql stable as $$
declare
  base oid := type;
begin
  -- The domains of information_schema have the lowest OIDs that any has.
  while base >= 10000 loop
    type := base;
    base := (select typbasetype from pg_type where oid = type);
  end loop;
  return coalesce(nullif(base, 0), type);
end
$$;

-- The type, and every type that its values can hold.
create or replace function belay.types_within(type oid)
returns oid[]
language plpgsql stable set jit = off as $$
begin
  return array(
    with recursive within (oid) as (
      select type
      union
      select inside
      from within w, lateral (select * from pg_type t where t.oid = w.oid offset 0) t, lateral (
        values (typelem), (typbasetype)
        union all select atttypid from belay.columns(typrelid)
        union all select rngsubtype from pg_range where t.oid in (rngtypid, rngmultitypid)
      ) i (inside)
      where inside <> 0)
    select oid from within);
end
$$;

-- Printing an xml value drops its declaration. 'exact' where belay.text_of can keep that, and 'lossy' where it cannot.
create or replace function belay.xml_in(type oid)
returns text
language sql stable as $$
  select case
    when type in ('xml'::regtype, 'xml[]'::regtype) then 'exact'
    when type < 16384 or 'xml'::regtype <> all (belay.types_within(type)) then null
    when belay.base_type(type) in ('xml'::regtype, 'xml[]'::regtype) then 'exact'
    else 'lossy' end
$$;

-- The inverse runs under a path that suits the user's functions, where a regclass would print without its schema.
create or replace function belay.prints_by_path(type oid)
returns boolean
language sql stable as $$
  select case when type < 16384 then array[type] else belay.types_within(type) end && '{regclass, regproc, regprocedure, regoper,
    regoperator, regtype, regconfig, regdictionary, regcollation, regclass[], regproc[], regprocedure[], regoper[], regoperator[],
    regtype[], regconfig[], regdictionary[], regcollation[]}'::regtype[]::oid[]
$$;

-- By OID, which stays when a label is renamed. Null if the type holds no enum.
create or replace function belay.enum_labels(type oid)
returns jsonb
language plpgsql stable as $$
begin
  return (select jsonb_object_agg(oid, enumlabel) from pg_enum where enumtypid = any (array(select unnest(belay.types_within(type)))));
end
$$;

-- The attributes of the composites that a type holds. Their text has no names, so it fits only the same ones.
create or replace function belay.attributes_within(type oid)
returns text
language plpgsql stable as $$
begin
  return (
    select string_agg(concat(attnum, ':', case when atttypid < 16384 then atttypid end), ' ' order by n, attnum)
    from unnest(belay.types_within(type)) with ordinality w (within, n), lateral (select typrelid from pg_type where oid = within offset 0) t,
      belay.columns(typrelid));
end
$$;
