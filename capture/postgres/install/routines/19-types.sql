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

-- An undo brings a label back under a new OID, and an attribute under a new number. These give the one that it first had.
create or replace function belay.label_origin(label oid)
returns text
language plpgsql stable as $$
begin
  return split_part(belay.column_origin(belay.lineage(), label, 0), '/', -2);
end
$$;

create or replace function belay.attribute_origin(composite oid, number integer)
returns text
language plpgsql stable as $$
begin
  return split_part(belay.column_origin(belay.lineage(), composite, number), '/', -1);
end
$$;

-- By OID, which stays when a label is renamed. Null if the type holds no enum.
create or replace function belay.enum_labels(type oid)
returns jsonb
language plpgsql stable as $$
begin
  return (
    select jsonb_object_agg(coalesce((
      -- As belay.label_origin, which is too slow for every commit.
      select split_part(origin, '/', -2) from belay.returned_column
      where lineage = (select belay.lineage()) and table_oid = e.oid and number = 0), e.oid::text), enumlabel)
    from pg_enum e where enumtypid = any (array(select unnest(belay.types_within(type)))));
end
$$;

-- The attributes of the composites that a type holds. Their text has no names, so it fits only the same ones.
create or replace function belay.attributes_within(type oid)
returns text
language plpgsql stable as $$
begin
  return (
    select string_agg(concat(belay.attribute_origin(typrelid, attnum), ':', case when atttypid < 16384 then atttypid end), ' ' order by n, attnum)
    from unnest(belay.types_within(type)) with ordinality w (within, n), lateral (select typrelid from pg_type where oid = within offset 0) t,
      belay.columns(typrelid));
end
$$;
