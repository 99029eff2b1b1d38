-- A change of type that kept the table's file has converted no value.
alter table belay.layout add filenode oid;

-- What an undo has left of an action, by selection or by skipping. An action's latest row stands in for its own changes.
create table belay.remainder (
  tx           bigint    not null,
  turn         integer   not null, -- counts the action's partial undos
  undo         bigint    not null,
  changes      jsonb     not null, -- as in belay.action. An entry with a `savedStep` has copies of its images under that step.
  schema_steps integer[] not null,
  primary key (tx, turn)
);

-- It has a remainder, and is not undone.
alter table belay.action add partly_undone boolean;

-- The rows of pg_attribute that an undo wrote. It put the columns' values back too, so they were not converted.
create table belay.restored_attribute (
  table_oid oid      not null,
  number    smallint not null,
  version   text     not null, -- the row's xmin
  primary key (table_oid, number, version)
);
