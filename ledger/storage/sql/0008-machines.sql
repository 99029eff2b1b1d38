-- Every recovery machine that has governed an action, by the digest of its JSON.
create table machine (
  digest     text primary key,
  definition text not null
) strict;

-- An action whose answer was lost.
create table machine_operation (
  id        text primary key references action (id),
  run       text not null,
  entry     text not null,
  request   text not null, -- a digest, the same for an identical retry
  signs     text not null, -- JSON
  machine   text references machine, -- null until a controller takes it up
  state     text,
  memory    text not null, -- JSON
  retry     text not null, -- what an identical retry meets: held, applied or free
  contained integer not null,
  opened_at text not null,
  due_at    text, -- null while only a person can move it on
  closed_at text
) strict;

create index machine_operation_by_end on machine_operation (closed_at);
create index machine_operation_due on machine_operation (due_at) where due_at is not null;

create table machine_step (
  position  integer primary key autoincrement,
  operation text not null references machine_operation,
  id        text not null,
  at        text not null,
  detail    text not null, -- JSON
  unique (operation, id)
) strict;
