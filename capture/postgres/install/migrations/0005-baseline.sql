-- Schema belay as the first release made it. Each later migration has a higher number.
create schema belay;
comment on schema belay is 'Before-images and records kept by the Belay gateway';

-- Only the routines that check for a gateway's key, and those that read the catalog, are open to everyone.
grant usage on schema belay to public;

create table belay.installation (
  singleton      boolean primary key default true check (singleton),
  version        integer not null,
  source_digest  text, -- of the routine files, to tell when they need installing again
  catalog_digest text  -- of what they left in the catalog, to tell when someone has altered it
);
insert into belay.installation (version) values (0);

create table belay.gateway (
  key_digest bytea primary key,
  started_at timestamptz not null default now()
);

-- A copy of the ledger's runs, so that they can be listed and undone with the ledger lost.
create table belay.run (
  id         text primary key,
  name       text,
  parent     text,
  created_at timestamptz not null
);

-- Ties a backend to its run on the server, where the agent cannot choose another.
create unlogged table belay.session (
  pid        integer primary key,
  started_at timestamptz,
  run        text    not null,
  guarantee  boolean not null,
  lineage    text    not null
);

-- Filled inside the agent's own transaction, so a rollback takes the image with it.
create table belay.image (
  tx        bigint  not null, -- belay.this_transaction()
  step      integer not null, -- a stretch of the transaction with one layout and one set of deltas
  table_oid oid     not null, -- only ever matched against the same action's changes
  location  tid,              -- where the new row went: a hint, once the transaction has ended
  previous  tid,              -- under SERIALIZABLE, the transaction's previous image
  cause     "char"  not null, -- s: the statement, n: nested in a trigger or cascade, t: truncate, x: not saved
  old_row   text,             -- null for an insert. Text, because jsonb would reorder a json column's keys.
  new_row   text              -- null for a delete
);
create index image_by_transaction on belay.image (tx);

-- How to read images. Not unique, so that two first writers of a table never wait for each other.
create table belay.layout (
  id          uuid   not null,
  relation    bigint not null, -- the capture trigger's argument, which survives renames, rewrites and restores
  lineage     text   not null, -- OIDs and column numbers mean something only within one lineage
  table_oid   oid    not null,
  schema_name text   not null,
  table_name  text   not null,
  columns     jsonb  not null
);
create index layout_by_id on belay.layout (id);

-- Commits with its images.
create table belay.action (
  tx        bigint primary key,
  xid       xid8        not null default pg_current_xact_id(), -- the last transaction to write this row
  run       text        not null,
  at        timestamptz not null default clock_timestamp(),
  changes   jsonb       not null,
  record    jsonb,                                             -- null when it committed without a proof
  reverses  bigint[],                                          -- for an undo or a redo, what it took back
  undone_by bigint,
  images    text        not null check (images in ('none', 'kept', 'expired', 'forgotten'))
);
create index action_by_run on belay.action (run, at);
create index action_by_xid on belay.action (xid, tx);
create index action_to_expire on belay.action (at) where images = 'kept';

-- Actions whose images are being erased, batch by batch.
create table belay.erasure (
  tx bigint primary key
);

-- A row here is only a way to queue a deferred trigger, and is useless once committed.
create unlogged table belay.seal (
  probe boolean not null,
  token text -- tells a transaction's latest seal from its earlier ones
);

-- A FOR ALL TABLES publication includes these, and would refuse deletes from a table without an identity.
alter table belay.image replica identity full;
alter table belay.layout replica identity full;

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

-- Where each ledger stood when it last met this database. If either is put back from a backup, the two disagree.
create table belay.checkpoint (
  installation text primary key,
  mark         jsonb not null
);

-- One row for each combination of writes that often makes up a transaction. It is a cache: any row may be lost.
create table belay.compiled_proof (
  slot        integer     primary key, -- its routine is belay.compiled_SLOT
  kinds       bigint[]    not null unique, -- belay.kind_of_write(), ascending
  routine     oid         not null,    -- offered only while it is the very row that was written with this one
  offer       jsonb       not null,    -- what a gateway needs to call it, and to read its answer
  compiled_at timestamptz not null default now()
);

-- Most records are just large enough to be compressed, which takes the default method several times as long.
do $$
begin
  alter table belay.action alter changes set compression lz4, alter record set compression lz4;
exception when feature_not_supported then
  null;
end
$$;
