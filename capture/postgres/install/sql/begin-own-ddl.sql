-- Keeps the DDL that follows from the user's event triggers, until end-own-ddl.sql. That DDL must be the first write of
-- a transaction or subtransaction. Both files also serve where schema belay is missing, so they call nothing in it.
do $own$
declare
  state jsonb := jsonb_build_object('role', current_setting('session_replication_role'), 'path', current_setting('search_path'),
    'outer', coalesce(current_setting('belay_own_ddl.state', true), ''));
  first_xid bigint := greatest(pg_snapshot_xmax(pg_current_snapshot())::text::bigint, pg_current_xact_id_if_assigned()::text::bigint);
  schemas name[];
begin
  perform set_config('belay_own_ddl.state', '', true);
  if not exists (select from pg_event_trigger where evtenabled in ('O', 'A') and evtevent <> 'login') then
    return;
  end if;

  begin
    -- By a SET statement, because Supabase allows it in no other way.
    set local session_replication_role = replica;
  exception when insufficient_privilege then
    null;
  end;

  begin
    loop
      perform pg_xact_status(first_xid::text::xid8);
      first_xid := first_xid + 1;
    end loop;
  exception when invalid_parameter_value then -- no such id has been given out yet
    null;
  end;

  perform set_config('belay_own_ddl.state', (state || jsonb_build_object('firstXid', first_xid, 'counters', (
    select coalesce(jsonb_object_agg(oid, array[inserted, changed]), '{}')
    from pg_class, pg_stat_get_xact_tuples_inserted(oid) inserted,
      lateral (select pg_stat_get_xact_tuples_updated(oid) + pg_stat_get_xact_tuples_deleted(oid)) counted (changed)
    where oid >= 16384 and relkind = 'r' and inserted + changed > 0)))::text, true);

  -- Those that still fire may name their tables without a schema. A schema in which a lesser role can put things is
  -- left out, since Belay's statements would find those too.
  if state ->> 'path' = 'pg_catalog, pg_temp' then
    set local search_path to default;
    schemas := pg_catalog.current_schemas(false);
    set local search_path = pg_catalog, pg_temp;
    perform set_config('search_path', concat_ws(', ', 'pg_catalog', string_agg(quote_ident(nspname), ', ' order by place), 'pg_temp'), true)
    from unnest(schemas) with ordinality listed (nspname, place) join pg_namespace n using (nspname)
    where nspname !~ '^pg_' and not exists (
      select from (
        select nspowner
        union select grantee from aclexplode(nspacl) where privilege_type = 'CREATE'
        union select proowner from pg_proc where oid >= 16384 and pronamespace = n.oid
        union select oprowner from pg_operator where oid >= 16384 and oprnamespace = n.oid
        union select relowner from pg_class where oid >= 16384 and relnamespace = n.oid) makers (maker)
      where maker = 0 or not pg_has_role(
        case when maker = 'pg_database_owner'::regrole then (select datdba from pg_database where datname = current_database()) else maker end,
        current_user, 'member'));
  end if;
end
$own$;
