-- A database that a run's CREATE DATABASE made. The row goes when the database does, or the action's images.
create table own_database (
  action text primary key references action (id),
  run    text not null,
  server text not null, -- the cluster's system identifier
  oid    text not null,
  xid    text not null, -- of the transaction that made it
  owner  text not null, -- a role's OID
  names  text not null, -- JSON: its first name, and any that the run has given it
  epoch  text not null -- when the server's statistics began
) strict;

create unique index own_database_oid on own_database (server, oid);

-- The backends that gateways have opened there for the run.
create table own_session (
  action  text not null references own_database (action) on delete cascade,
  backend text not null, -- its pid and its start
  primary key (action, backend)
) strict;
