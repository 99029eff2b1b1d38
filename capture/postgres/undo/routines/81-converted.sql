-- Noticing that someone's ALTER TYPE may have changed a column's values since the images were taken.

-- It changes whenever the column is altered. Null where an undo was the last to do that.
create or replace function belay.attribute_version(relation oid, number smallint)
returns text
language plpgsql stable as $$
begin
  return (
    select a.xmin::text from pg_attribute a
    where attrelid = relation and attnum = $2
      and not (age(a.xmin) <= 0 and relation in (select belay.exclusive_locks()))
      and not exists (select from belay.restored_attribute r where table_oid = relation and r.number = $2 and version = a.xmin::text));
end
$$;

create or replace function belay.note_restored_attributes()
returns void
language plpgsql as $$
begin
  insert into belay.restored_attribute
  select attrelid, attnum, a.xmin::text
  from belay.exclusive_locks() relation join belay.user_tables() t on t.oid = relation join pg_attribute a on attrelid = relation
  where attnum > 0 and age(a.xmin) <= 0
  on conflict do nothing;
end
$$;

-- A value from before someone converted the column would come back in the old unit, or with the old meaning, and an old
-- key may be another row's. Returns true if the conversion is taken for a plain cast: the run has left values there, other
-- than zero, and it changed none of them. One amount vouches only for itself.
create or replace function belay.mark_converted(relation oid, layout uuid, name name, is_amount boolean, reason text)
returns boolean
language plpgsql as $$
declare
  is_key boolean := name in (select k.name from belay.key_columns(relation) k);
  planned constant text := $sql$
    select id, old_row, new_row, agent, kind is null and choice is distinct from 'restore' as is_open
    from pg_temp.belay_plan
    where relation = $1 and (
      not exists (select from pg_temp.belay_step where relation = $1)
      or id in (select id from pg_temp.belay_step join pg_temp.belay_source using (relation, ord) where layout = $2))$sql$;
  doubted bigint[];
  is_plain_cast boolean;
begin
  execute belay.with_rights_sql(array[relation], format($sql$
      with cell as materialized (
        select id, is_open, old_row is not null as is_there, belay.text_of((live).%3$I) as live,
          belay.text_of((wanted).%3$I) as wanted, belay.text_of((agents).%3$I) as agents
        from (select *, old_row::%1$s as live, new_row::%1$s as wanted, agent::%1$s as agents from (%2$s) m offset 0) m),
      evidence as (
        select bool_and(live is not distinct from agents) is true as unchanged, count(distinct agents) > 1 or not %5$L as general
        from cell where (is_there or %4$L) and agents !~ '^[-$0.:]*$')
      select array(
          select id from cell
          where is_open and (%4$L or wanted is distinct from live and wanted is not null)
            and not (unchanged and (general or wanted in (select agents from cell where is_there and agents is not null)))),
        unchanged
      from evidence
      $sql$, relation::regclass, planned, name, is_key, is_amount and not is_key),
    'doubted bigint[], is_plain_cast boolean', array[planned], 'id bigint, old_row text, new_row text, agent text, is_open boolean')
  into doubted, is_plain_cast using relation, layout;
  update pg_temp.belay_plan p set kind = 'column-converted', reason = $5 from unnest(doubted) d (id) where p.id = d.id;
  return is_plain_cast and doubted = '{}';
end
$$;
