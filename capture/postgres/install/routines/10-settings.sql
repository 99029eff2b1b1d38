-- Everything that changes how a row is printed or read back. Images are written and read under these alone.
create or replace function belay.pinned_settings()
returns table (name text, value text)
language sql immutable as $$
  values
    ('search_path', 'pg_catalog, pg_temp'),
    ('extra_float_digits', '3'),
    ('DateStyle', 'ISO, YMD'),
    ('IntervalStyle', 'postgres'),
    ('TimeZone', 'UTC'),
    ('bytea_output', 'hex'),
    ('lc_monetary', 'C'),
    ('array_nulls', 'on'),
    ('xmloption', 'content'),
    ('standard_conforming_strings', 'on'),
    ('quote_all_identifiers', 'off')
$$;

-- The same, as clauses for a routine that runs with its owner's rights. Those are the ways in, for all that they call.
create or replace function belay.pinned_settings_sql()
returns text
language sql stable as $$
  select string_agg(
    format('set %I to %s', name, case when name = 'search_path' then value else quote_literal(value) end), ' ')
  from belay.pinned_settings()
$$;

-- Whether rows print as under the pinned settings, given the search path, the time zone and lc_monetary.
create or replace function belay.prints_as_pinned()
returns boolean
language sql stable as $$
  select starts_with(current_setting('DateStyle'), 'ISO') and current_setting('IntervalStyle') = 'postgres'
    and current_setting('extra_float_digits')::integer > 0 and current_setting('bytea_output') = 'hex'
    and current_setting('quote_all_identifiers') = 'off'
$$;

-- Transaction ids start again after a restore into another cluster, so the start time is part of the name.
create or replace function belay.this_transaction()
returns bigint
language sql stable as $$
  select ((date_part('epoch', now())::bigint - 1700000000) << 32) | (pg_current_xact_id()::text::bigint & 4294967295)
$$;

-- Differs after any dump and restore, which is when OIDs and column numbers stop meaning what they did. No session
-- outlives that, so it is immutable, and a plan reads pg_control once.
create or replace function belay.lineage()
returns text
language plpgsql immutable as $$
begin
  return (
    select concat_ws('/', system_identifier, d.oid, 'belay.image'::regclass::oid)
    from pg_control_system(), pg_database d
    where d.datname = current_database());
end
$$;

create or replace function belay.setting(name text)
returns text
language sql stable as $$
  select nullif(current_setting(name, true), '')
$$;

-- Notes on the open transaction. A rollback to a savepoint takes them back along with the images that they describe.
create or replace function belay.set_note(name text, value text)
returns void
language plpgsql as $$
begin
  insert into belay.note values (belay.this_transaction(), name, value)
  on conflict on constraint note_pkey do update set value = excluded.value;
end
$$;

-- Most transactions make none, and under SERIALIZABLE even looking could cause a conflict.
create or replace function belay.may_have_notes()
returns boolean
language sql volatile as $$
  select pg_stat_get_xact_tuples_inserted('belay.note'::regclass) > 0 or current_setting('track_counts') <> 'on'
$$;

create or replace function belay.note(name text)
returns text
language plpgsql stable as $$
begin
  if not belay.may_have_notes() then
    return null;
  end if;
  return (select value from belay.note n where tx = belay.this_transaction() and n.name = $1);
end
$$;

create or replace function belay.refuse(what text, hint text)
returns void
language plpgsql as $$
begin
  raise insufficient_privilege using message = 'belay: blocked: ' || what, hint = hint;
end
$$;

-- These come and go, and are vouched for by their rows in belay.compiled_proof.
create or replace function belay.is_compiled(routine name)
returns boolean
language sql immutable as $$
  select starts_with(routine, 'compiled_') and routine ~ '^compiled_[0-9]+$'
$$;

create or replace function belay.own_routines()
returns table (writer xid, oid oid)
language sql stable as $$
  select xmin, oid from pg_proc where oid >= 16384 and pronamespace = 'belay'::regnamespace and not belay.is_compiled(proname)
$$;

-- How many routines there are, and what guards the tables.
create or replace function belay.outline_digest(routines bigint)
returns text
language plpgsql stable set enable_seqscan = off set jit = off as $$
begin
  return routines || (
    select md5(string_agg(part, ' ' order by part collate "C"))
    from pg_class c
    left join lateral (select * from pg_trigger where tgrelid = c.oid offset 0) t on true,
      concat(c.relname, t.tgname, t.tgenabled, t.tgtype, c.relhasrules, c.relrowsecurity) part
    where c.oid in ('belay.image'::regclass, 'belay.action'::regclass, 'belay.layout'::regclass, 'belay.seal'::regclass,
      'belay.session'::regclass, 'belay.note'::regclass));
end
$$;

create or replace function belay.catalog_digest()
returns text
language sql stable as $$
  select belay.outline_digest(count(*)) || ' ' || md5(string_agg(part, ' ' order by part collate "C"))
  from belay.own_routines() join pg_proc using (oid), concat(proname, prosecdef, proconfig, md5(prosrc)) part
$$;

-- Routines that are still the very rows that the installation wrote need not be read.
create or replace function belay.is_intact()
returns boolean
language plpgsql stable as $$
begin
  return coalesce((
    select case when is_rewritten then catalog_digest = belay.catalog_digest()
      else split_part(catalog_digest, ' ', 1) = belay.outline_digest(routines) end
    from belay.installation i, lateral (select count(*), bool_or(not writer = i.xmin) from belay.own_routines()) r (routines, is_rewritten)), false);
end
$$;

-- Cheap enough for every proof: the routines that write images are still the very rows that the installation wrote.
create or replace function belay.capture_is_as_installed()
returns boolean
language plpgsql stable as $$
begin
  return not exists (
    select from pg_proc p
    where p.oid = any (
        '{belay.capture_row,belay.save_image,belay.capture_truncate,belay.capture_table,belay.row_text_sql,belay.row_sql,
          belay.table_of,belay.holds_xml,belay.image_with_xml,belay.is_captured,belay.serves_agent,
          belay.save_with_care,belay.prints_as_pinned,belay.save_large_update,belay.large_bytes,belay.value_digest}'::regproc[]::oid[])
      and not p.xmin = (select i.xmin from belay.installation i));
end
$$;

-- The gateway's requests and answers travel as UTF-8 bytes, whatever encoding the agent's connection uses.
create or replace function belay.unpack(bytes bytea)
returns jsonb
language sql stable as $$
  select pg_catalog.convert_from(bytes, 'UTF8')::pg_catalog.jsonb
$$;

create or replace function belay.pack(answer jsonb)
returns bytea
language sql stable as $$
  select pg_catalog.convert_to(answer::pg_catalog.text, 'UTF8')
$$;

create or replace function belay.texts(list jsonb)
returns text[]
language plpgsql immutable as $$
begin
  return (select case when jsonb_typeof(list) = 'array' then array(select jsonb_array_elements_text(list)) end);
end
$$;
