-- Writes a routine for a combination of writes that often makes up a transaction, so that its proof plans nothing and
-- reads next to nothing of the catalog. The gateway calls it, once a general proof has offered it.
-- It asks for no key, since it changes nothing, sees only its caller's own writes, and records nothing.

-- All that a compiled routine takes for granted. Volatile, so that it reads the catalog as it is now.
create or replace function belay.traits(relations regclass[])
returns text
language plpgsql volatile as $$
begin
  return (
    select md5(string_agg(concat_ws(' ',
      belay.lineage(), (select xmin from belay.installation), belay.capture_is_as_installed(),
      r::oid, r, belay.identity_of(r), belay.is_plain(r), belay.column_list(r), belay.parents(r),
      pg_relation_filenode(r),
      array(select attidentity from belay.columns(r) order by attnum),
      array(select (indexrelid, indisunique, indisvalid) from pg_index where indrelid = r order by indexrelid),
      array(select oid from pg_trigger where tgrelid = r order by oid),
      belay.key_index(r)), ' ' order by r))
    from unnest(relations) r
  );
end
$$;

-- Called with constants, it is worked out once, when its caller is planned. Postgres plans that again whenever a table
-- that a regclass constant names is altered, or a schema is renamed, so the answer is never stale.
create or replace function belay.remembered_traits(relations regclass[])
returns text
language plpgsql immutable as $$
begin
  return belay.traits(relations);
end
$$;

-- Under a lesser role, tables that run any code at all take the general proof, since who can replace that code changes
-- without a word to the plan. It is remembered in the same way, and `reached` names the tables that cascades write to.
create or replace function belay.remembered_code(relations oid[], reached regclass[])
returns boolean
language plpgsql immutable as $$
begin
  if belay.agent_role() is null then
    return false;
  end if;
  return belay.with_cascades(relations) <> reached::oid[] or exists (select from belay.code_on(relations));
end
$$;

-- The routine is told whether to drill, and returns null unless all is well. It names the routines that write images
-- without calling them, so that its traits are also worked out again when one of those is replaced.
create or replace function belay.compiled_body(kinds bigint[], relations oid[], watched regclass[], stamp text)
returns text
language sql as $$
  select format($sql$
#variable_conflict use_column
declare
  belay_images bigint := pg_stat_get_xact_tuples_inserted('belay.image'::regclass);
  belay_seen text;
  belay_drilled boolean := false;
begin
  if belay.remembered_traits(array[%s]) is distinct from %L or belay.remembered_code(%L, array[%s])
    or false and belay.capture_row() is null and belay.save_image(null, null, null, null, null) is null
      and belay.holds_xml(belay.table_of(belay_images)) and belay.image_with_xml(0, belay_images) is null and belay.is_captured()
      and belay.save_large_update(0, null, null, belay_images, belay_images) is null and belay.value_digest(belay_seen) is null
      and belay.save_with_care(0, null, null, belay_images, belay_images, null) is null and belay.prints_as_pinned()
      and belay.large_bytes() is null %s
  then
    return null;
  end if;
  belay_seen := belay.witness_compiled(%L, belay_images, %L, %L, %L);
  if belay_seen is not null and ($1 = 'true' %s) then
    %s
    if not belay_drilled then
      return null;
    end if;
  end if;
  return convert_to('{"stamp":"%s","drilled":' || belay_drilled::text || belay_seen, 'UTF8');
end$sql$,
    (select string_agg(format('%L::regclass', relation::oid), ', ') from unnest(watched) relation),
    belay.traits(watched),
    relations,
    (select string_agg(format('%L::regclass', relation), ', ') from unnest(belay.with_cascades(relations)) relation),
    -- Altering a type does not make Postgres plan anything again.
    (select concat(format('or belay.lax_domain_checks() <> %L', belay.lax_domain_checks()),
       string_agg(format(' or belay.enum_labels(%s) is distinct from %L', type, labels), '') filter (where labels is not null),
       string_agg(format(' or belay.attributes_within(%s) is distinct from %L', type, attributes), '') filter (where attributes is not null))
     from (select distinct atttypid from unnest(relations) r, belay.columns(r) where atttypid >= 10000) used (type),
       belay.enum_labels(type) labels, belay.attributes_within(type) attributes
     having count(*) > 0),
    (select oid from pg_database where datname = current_database()),
    relations,
    array(select reltype from pg_class where oid = any (relations)),
    belay.locked_with(relations),
    (select 'or not belay.can_silence_triggers()' from pg_trigger where tgrelid = any (relations) and tgisinternal limit 1),
    belay.direct_drill_sql(kinds),
    stamp)
$$;

-- All that a captured write to the tables locks: also their indexes and TOAST tables, and Belay's own.
create or replace function belay.locked_with(relations oid[])
returns oid[]
language sql stable as $$
  select array(
    with own as (
      select oid, reltoastrelid from pg_class where oid = any (relations || '{belay.image,belay.seal,belay.note}'::regclass[]::oid[]))
    select oid from own
    union select reltoastrelid from own
    union select indexrelid from pg_index, own where indrelid in (own.oid, reltoastrelid))
$$;

-- A connection may call a routine that it was once offered at any later time. So routines are replaced, never dropped.
create or replace function belay.slot_for(wanted bigint[])
returns integer
language sql as $$
  select slot
  from generate_series(1, 200) slot
  left join belay.compiled_proof using (slot)
  order by kinds is not distinct from wanted desc, compiled_at nulls first, slot
  limit 1
$$;

-- `changes` are those of a transaction like the ones to come. Returns false for tables that need the general proof.
create or replace function belay.compile_proof(changes jsonb)
returns boolean
language plpgsql security definer set lock_timeout = '250ms' set synchronous_commit = off as $$
declare
  wanted bigint[] := belay.kinds_undoing(changes);
  relations oid[] := array(select distinct belay.table_of_kind(kind) from unnest(wanted) kind order by 1);
  watched regclass[] := array(
    select r from unnest(relations) r union select belay.ancestors(r) from unnest(relations) r order by 1);
  traits text := belay.traits(watched);
  stamp text := md5(traits || wanted::text);
  taken integer;
  routine_name text;
  definition text;
  compiled regprocedure;
begin
  if wanted is null or not belay.capture_is_as_installed()
    or exists (select from unnest(relations) r where not belay.is_plain(r))
  then
    return false;
  end if;
  lock table belay.compiled_proof in share update exclusive mode;
  taken := belay.slot_for(wanted);
  routine_name := 'compiled_' || taken;

  definition := format($sql$
    create or replace function belay.%I(bytea) returns bytea language plpgsql security definer %s
    set jit = off set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_bitmapscan = off
    set client_min_messages = error set lock_timeout = '1ms' as %L
    $sql$, routine_name, belay.pinned_settings_sql(), belay.compiled_body(wanted, relations, watched, stamp));
  -- No subtransaction, since the routine is vouched for by a row with the same xmin.
  {begin-own-ddl}
  execute definition;
  compiled := format('belay.%I(bytea)', routine_name);
  execute format('grant execute on function %s to public', compiled);
  {end-own-ddl}

  delete from belay.compiled_proof where slot = taken;
  insert into belay.compiled_proof (slot, kinds, routine, offer)
  values (taken, wanted, compiled, jsonb_build_object(
    'routine', compiled::oid::bigint, 'name', routine_name, 'stamp', stamp,
    'tables', array(
      select jsonb_build_object('table', r::bigint) || belay.table_facts(r, belay.lineage()) from unnest(relations) r)));

  -- Each statement above saw the catalog anew.
  if belay.traits(watched) <> traits then
    raise serialization_failure using message = 'the tables were altered meanwhile';
  end if;
  return true;
end
$$;

-- The routines that are still as they were compiled.
create or replace function belay.vouched_proofs()
returns setof belay.compiled_proof
language sql stable as $$
  select c.* from belay.compiled_proof c
  join pg_proc p on p.oid = c.routine and p.proname = 'compiled_' || slot and p.xmin = c.xmin
$$;

-- The routine that could prove the next transaction with such changes.
create or replace function belay.offer_for(changes jsonb)
returns jsonb
language plpgsql stable as $$
begin
  -- A compiled proof would decline, and under SERIALIZABLE even this read could cause a conflict.
  if current_setting('transaction_isolation') <> 'read committed' then
    return null;
  elsif belay.agent_role() is not null then
    if exists (select from belay.code_on(array(select belay.table_of_kind(kind) from unnest(belay.kinds_undoing(changes)) kind))) then
      return null;
    end if;
  end if;
  return (select offer from belay.vouched_proofs() where kinds = belay.kinds_undoing(changes));
end
$$;
