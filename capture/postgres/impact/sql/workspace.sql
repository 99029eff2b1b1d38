-- Working tables beside those of an undo.

-- The run's transactions from the first damage on, with their undos and redos, numbered in the order of their commits.
create temporary table belay_event (
  n integer primary key, tx bigint unique, at timestamptz,
  role text,       -- 'damage': asked about; 'repair': an undo of some; 'redo': of a repair; 'own': any other
  finished integer -- the repair that left nothing of it
) on commit delete rows;

create temporary table belay_repair (damage integer, repair integer, primary key (damage, repair)) on commit delete rows;

-- What each event did to each row. `id` is that of belay_step.
create temporary table belay_write (
  relation oid, id bigint, ord bigint, n integer, role text,
  changed name[],     -- without stamps. Null for an insert or a delete.
  after text,
  found text,         -- the row as the next event found it, or as it is now
  overwritten boolean -- someone else wrote it in between
) on commit delete rows;
create index on belay_write (id) where role = 'repair';

-- The events between which a row was damaged.
create temporary table belay_damage (relation oid, id bigint, began integer, ended integer) on commit delete rows;

-- Each damaged row as it is now, with those events as text.
create temporary table belay_damaged_row (relation oid, span text, image text) on commit delete rows;
