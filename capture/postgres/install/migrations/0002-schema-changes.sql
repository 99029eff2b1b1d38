-- One row for each statement that changed the lasting schema. It commits with its action.
create table belay.schema_change (
  tx      bigint  not null,
  step    integer not null,
  lineage text    not null,
  summary jsonb   not null, -- what the proof needs: failures, bytes, and digests of the catalogs afterwards
  inverse jsonb,            -- the script, and the objects before and after. Null when there is none.
  primary key (tx, step)
);

-- The values that a schema change destroyed, and those that it left in their place.
create table belay.saved_row (
  tx        bigint  not null,
  step      integer not null,
  table_oid oid     not null,
  phase     text    not null check (phase in ('before', 'after')),
  position  bigint  not null, -- pairs a row's two phases
  cells     text[]  not null
);
create index saved_row_by_table on belay.saved_row (tx, step, table_oid, phase);
alter table belay.saved_row replica identity full;

-- An undo brings a column back under a new number, or in a new table. Older images know it by its first.
create table belay.returned_column (
  lineage   text     not null,
  table_oid oid      not null,
  number    smallint not null,
  origin    text     not null,
  primary key (lineage, table_oid, number)
);
