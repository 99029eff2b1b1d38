-- DDL that is Belay's own business, and none of the user's event triggers'. own-ddl.ts puts in the two named files.

create or replace function belay.run_own_ddl(statements text)
returns void
language plpgsql as $$
begin
  if not exists (select from pg_catalog.pg_event_trigger) then
    execute statements;
    return;
  end if;
  {begin-own-ddl}
  -- The subtransaction gives the rows that are written in it an id of their own.
  begin
    execute statements;
  exception when sqlstate 'BL000' then
    raise;
  end;
  {end-own-ddl}
end
$$;
