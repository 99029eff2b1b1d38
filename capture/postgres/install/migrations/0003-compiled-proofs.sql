-- One row for each set of tables that is often written together. It is only a cache: any row may be lost.
create table belay.compiled_proof (
  tables      oid[]       primary key, -- ascending
  routine     oid         not null,    -- trusted only while it is the very row that was written with this one
  name        text        not null,
  facts       text        not null,    -- JSON: each table's layout and names
  harmless    oid[]       not null,    -- indexes, TOAST tables and Belay's own, which such a write locks too
  ordered     oid[]       not null,    -- tables on which the order of two updates can matter
  has_keys    boolean     not null,    -- foreign keys lead to or from the tables
  compiled_at timestamptz not null default now()
);
