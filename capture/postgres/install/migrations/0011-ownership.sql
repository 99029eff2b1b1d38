-- The transaction that had written `old_row`. It tells whether a run overwrote its own work or someone else's.
alter table belay.image add old_writer xid;

-- Tables (number 0) and columns that a run made and someone else has written to. Noted before a rewrite, which
-- gives every row the run's own transaction id.
create table belay.others_write (
  lineage   text     not null,
  table_oid oid      not null,
  number    smallint not null,
  primary key (lineage, table_oid, number)
);
