-- Keys that are deferred or partitioned.

-- A snapshot of the deferred keys that the transaction's rows break for the moment. No undo can meet them at this point either, so the
-- drills of the rows that follow pass over them, and an undo drops them until it is back before the rows that broke them.
create or replace function belay.open_keys()
returns jsonb
language plpgsql set lock_timeout = '1ms' as $$
declare
  keys oid[] := '{}';
  key record;
begin
  if belay.is_undoing() or pg_stat_get_xact_tuples_inserted('belay.image'::regclass) = 0 then
    return null;
  end if;
  for key in
    select distinct c.oid, format('set constraints %s.%I immediate', connamespace::regnamespace, conname) as statement
    from (select distinct table_oid from belay.images()) written,
      lateral (select table_oid union select belay.ancestors(table_oid)) family (relation),
      lateral (select tgconstraint from pg_trigger where tgrelid = relation and tgdeferrable offset 0) t,
      lateral (select * from pg_constraint where oid = tgconstraint offset 0) c
    where contype <> 't' and conparentid = 0
  loop
    begin
      perform belay.save_constraint_modes();
      perform belay.run_script_item(key.statement);
      raise sqlstate 'BL000';
    exception
      when integrity_constraint_violation or lock_not_available then keys := keys || key.oid;
      when sqlstate 'BL000' or insufficient_privilege then null;
    end;
  end loop;
  if keys <> '{}' or belay.note('open_keys') is not null then
    perform belay.set_note('open_keys', nullif(keys, '{}')::text);
  end if;
  -- With each come its index and what its partitions have of it.
  return case when keys <> '{}' then
    belay.snapshot(array(select distinct id from unnest(keys) k, belay.dependents(belay.object_id('pg_constraint'::regclass, k)))) end;
end
$$;

-- Takes the OID of a constraint, or of its index.
create or replace function belay.is_open_key(object oid)
returns boolean
language plpgsql stable as $$
begin
  return belay.note('open_keys') is not null and exists (
    select from pg_constraint
    where oid = any (belay.note('open_keys')::oid[])
      and (oid = object or contype <> 'f' and (conindid = object or conindid in (select belay.ancestors(object)))));
end
$$;

-- A key into a partitioned table has a constraint for each partition, under whichever name was free. Stored inverses call this.
create or replace function belay.name_partition_key(relation regclass, definition text, wanted name)
returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
  present name := (
    select conname from pg_constraint
    where conrelid = relation and conparentid <> 0 and pg_get_constraintdef(oid) = definition
    order by conname <> wanted limit 1);
  rename constant text := format('alter table %s rename constraint ', relation);
begin
  if present is null then
    raise exception '% has no constraint %', relation, definition;
  elsif present = wanted then
    return;
  elsif exists (select from pg_constraint where conrelid = relation and conname = wanted and conparentid <> 0) then
    execute rename || format('%I to belay_swapped', wanted);
    execute rename || format('%I to %I', present, wanted);
    execute rename || format('belay_swapped to %I', present);
  else
    execute rename || format('%I to %I', present, wanted);
  end if;
end
$$;
