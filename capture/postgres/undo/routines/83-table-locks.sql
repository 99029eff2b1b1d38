-- What an undo has to do to whole tables.

-- The tables, among these and those that their foreign keys lead to, whose row security is forced on their owner.
create or replace function belay.forced_tables(relations oid[])
returns setof oid
language sql stable as $$
  select oid from pg_class
  where oid in (
      select unnest(relations)
      union
      select unnest(array[conrelid, confrelid]) from pg_constraint
      where contype = 'f' and array[conrelid, confrelid] && (relations || array(select belay.ancestors(r) from unnest(relations) r)))
    and row_security_active(oid) and belay.owns(oid)
$$;

create or replace function belay.force_row_security(relations oid[], forced boolean)
returns void
language sql as $$
  select belay.alter_tables(array(
    select format('alter table only %s %s force row level security', relation::regclass, case when not forced then 'no' end)
    from unnest(relations) relation))
$$;

-- The locks that making those kinds of move in silence takes, beyond those of their rows.
create or replace function belay.table_locks(relations oid[], silenced bigint[], muting oid[])
returns table (name text, mode text, reason text)
language sql as $$
  select distinct on (relation) relation::regclass::text, mode, reason
  from (
    select relation, 'access exclusive', 'its forced row security is lifted' from belay.forced_tables(relations) relation
    union all
    select relation, case what when 'rule' then 'access exclusive' else 'share row exclusive' end, format('its %ss are disabled', what)
    from belay.set_off_by(silenced)
    where not belay.can_silence_triggers()
    union all
    select relation, 'share row exclusive', 'a trigger with an outside effect is disabled' from unnest(muting) relation
    union all
    -- In replica mode nothing makes a concurrent writer wait for these constraints.
    select conrelid, 'share row exclusive', 'it has a deferrable unique or exclusion constraint'
    from pg_constraint
    where conrelid = any (relations) and contype in ('p', 'u', 'x') and condeferrable
      and belay.has_user_triggers(relations) and belay.can_silence_triggers()
  ) wanted (relation, mode, reason)
  order by relation, mode
$$;

-- A table, its indexes, and the same for its TOAST table. Each takes a place in the lock table.
create or replace function belay.stored_with(relation oid)
returns oid[]
language plpgsql stable as $$
declare
  tables constant oid[] := array(select unnest(array[oid, nullif(reltoastrelid, 0)]) from pg_class where oid = relation);
begin
  return array_remove(tables, null) || array(select indexrelid from pg_index where indrelid = any (tables));
end
$$;

-- Those, and the tables at the other end of its foreign keys, with their indexes.
create or replace function belay.locked_with(relation oid)
returns oid[]
language plpgsql stable as $$
declare
  others constant oid[] := array(select distinct tgconstrrelid from pg_trigger where tgrelid = relation and tgconstrrelid <> 0);
begin
  return belay.stored_with(relation) || others || array(select indexrelid from pg_index where indrelid = any (others));
end
$$;
