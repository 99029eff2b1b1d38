\set ON_ERROR_STOP on
\set ON_ERROR_ROLLBACK off
\set SINGLELINE off
\encoding UTF8
begin isolation level read committed, read write;
set local search_path = pg_catalog, pg_temp;
set local standard_conforming_strings = on;
set local lock_timeout = '250ms';

-- Each row below is one change, and what it says is what is written.
--   key:    [column, value] for each column of the table's key
--   cells:  [column, from, to] for an update, and [column, value] for an insert or a delete
--   digest: of the whole row as it was found
create temporary table belay_change (
  action text check (action in ('insert', 'update', 'delete')), "table" regclass, key text[], cells text[], digest text,
  id bigint generated always as identity
) on commit drop;
