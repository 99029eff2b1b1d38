-- UPDATE pg_index SET indisready stops Postgres from maintaining an index. That loses nothing, and needs no undo, if the
-- transaction switches it back and has written no row that the index lacks.

-- Before a statement that may switch some. A failed CREATE INDEX CONCURRENTLY leaves one that is off already.
create or replace function belay.note_unready_indexes()
returns void
language plpgsql as $$
begin
  if belay.note('unready_indexes') is null then
    perform belay.set_note('unready_indexes', array(select indexrelid from pg_index where not indisready)::text);
  end if;
end
$$;

-- What is wrong with the indexes that this transaction has switched, and not yet switched back or rebuilt.
create or replace function belay.index_objections(at_commit boolean default false)
returns text[]
language plpgsql as $$
declare
  unready constant oid[] := belay.note('unready_indexes');
begin
  if unready is null then
    return '{}';
  end if;
  return array(
    select format('index %s is switched %s in pg_index %s', indexrelid::regclass, case when indisready then 'on' else 'off' end, objection)
    from pg_index i, lateral (select case
      when indisready or not exists (select from belay.user_tables() where oid = indrelid) then 'by hand, of which no image is kept'
      when exists (select from belay.images() where table_oid = indrelid)
        then 'while rows are written to its table, so their undo cannot be drilled (leave out the UPDATE of pg_index)'
      when at_commit then 'at the commit (switch it on again in the same transaction)' end) o (objection)
    where indisready = (indexrelid = any (unready)) and belay.is_own_row(i.xmin) and objection is not null
    limit 1);
end
$$;
