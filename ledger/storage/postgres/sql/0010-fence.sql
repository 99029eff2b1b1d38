-- Who this ledger is, among those that may leave marks in one database or vault. Each reconciliation begins an epoch.
create table installation (
  id    text primary key,
  epoch bigint not null
);

-- How far each store is known to have been marked. One whose mark is older has been put back.
create table checkpoint (
  store_id text primary key,
  place    text, -- its address; null for a sample
  seq      bigint not null
);

-- What a reconciliation left open: a deferred action, a quarantined store, or an action whose images are lost.
create table fence_exception (
  kind text not null,
  name text not null,
  primary key (kind, name)
);
