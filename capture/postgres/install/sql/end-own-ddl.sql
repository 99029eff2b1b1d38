-- Ends what begin-own-ddl.sql began. Rows that an event trigger has added meanwhile are about Belay's DDL alone, and no
-- one has seen them yet. They are taken out again, all or none, where that sets nothing else off.
do $own$
declare
  state jsonb := nullif(current_setting('belay_own_ddl.state'), '');
  own_write text := coalesce(current_setting('belay.own_write', true), '');
  xids bigint[] := '{}';
  log record;
  removed bigint;
begin
  if state is null then
    return;
  end if;
  set local search_path = pg_catalog, pg_temp;
  if current_setting('session_replication_role') <> state ->> 'role' then
    execute format('set local session_replication_role = %L', state ->> 'role');
  end if;

  begin
    loop
      perform pg_xact_status(((state -> 'firstXid')::bigint + cardinality(xids))::text::xid8);
      xids := xids || (state -> 'firstXid')::bigint + cardinality(xids);
    end loop;
  exception when invalid_parameter_value then
    null;
  end;

  begin
    -- A table that refers to another is mostly the younger.
    for log in
      select c.oid, inserted, changed > 0 or relhasrules or exists (
        select from pg_trigger where tgrelid = c.oid and tgtype & 8 > 0 and not tgisinternal and tgname <> 'belay_capture') as is_fixed
      from pg_class c, coalesce(state -> 'counters' -> c.oid::text, '[0, 0]') earlier, lateral (select
        pg_stat_get_xact_tuples_inserted(c.oid) - (earlier -> 0)::bigint,
        pg_stat_get_xact_tuples_updated(c.oid) + pg_stat_get_xact_tuples_deleted(c.oid) - (earlier -> 1)::bigint) counted (inserted, changed)
      where c.oid >= 16384 and relkind = 'r' and relpersistence <> 't' and inserted + changed > 0
        and relnamespace is distinct from to_regnamespace('belay')
      order by c.oid desc
    loop
      if log.is_fixed then
        raise sqlstate 'BL000';
      end if;
      -- A row that we can see though its transaction is still running is one that we wrote.
      execute format($sql$delete from only %s where xmin = any (array(
        select id::xid from unnest($1) id where pg_xact_status(id) = 'in progress'))$sql$, log.oid::regclass) using xids::text[]::xid8[];
      get diagnostics removed = row_count;
      if removed <> log.inserted then
        raise sqlstate 'BL000';
      elsif current_setting('belay.capture', true) is not null and to_regclass('belay.image') is not null then
        -- The witness accepts a row that came and went without images, as an upsert's does.
        perform set_config('belay.own_write', 'yes', true);
        delete from belay.image
        where tx = belay.this_transaction() and table_oid = log.oid and age(xmin) <= age((state ->> 'firstXid')::xid8::xid);
        perform set_config('belay.own_write', own_write, true);
      end if;
    end loop;
  exception when others then
    null; -- A log that is not ours to change keeps its rows.
  end;
  perform set_config('belay_own_ddl.state', state ->> 'outer', true), set_config('search_path', state ->> 'path', true);
end
$own$;
