-- pg_stats would show samples of these to an agent whose role owns them. Setting a column's type drops what was gathered.
alter table belay.image
  alter old_row type text, alter old_row set statistics 0,
  alter new_row type text, alter new_row set statistics 0;
alter table belay.saved_row alter cells type text[], alter cells set statistics 0;
alter table belay.schema_change alter inverse type jsonb, alter inverse set statistics 0;
alter table belay.note alter value set statistics 0;
alter table belay.session alter token set statistics 0;

do $$
declare
  was_lz4 boolean := (
    select attcompression = 'l' from pg_catalog.pg_attribute where attrelid = 'belay.action'::regclass and attname = 'record');
begin
  alter table belay.action alter record type jsonb, alter record set statistics 0;
  if was_lz4 then alter table belay.action alter record set compression lz4; end if;
end
$$;
