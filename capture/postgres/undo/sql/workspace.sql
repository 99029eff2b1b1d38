-- An undo's working tables. They can be written in a read-only transaction, so a dry run provably changes nothing.
create temporary table belay_action (tx bigint primary key, at timestamptz, changes jsonb) on commit delete rows;

-- One row for each table in each step of those actions. `ord` orders the steps.
create temporary table belay_source (
  tx bigint, step integer, table_oid oid, layout uuid, ord bigint, deltas text[], updated bigint, total bigint,
  inserted bigint,
  relation oid,      -- the live table
  translated boolean -- its columns have changed, so its images are in belay_translated
) on commit delete rows;

create temporary table belay_translated (
  relation oid, ord bigint, location tid, nested boolean, old_row text, new_row text
) on commit delete rows;

-- The images to take back, in their tables' present layout.
create temporary view belay_image as
  select relation, ord, location, cause = 'n' as nested, old_row, new_row
  from belay_source
  join belay.image using (tx, step, table_oid)
  where not translated
  union all
  select * from belay_translated;

create temporary table belay_step (
  relation oid, id bigint, ord bigint, nested boolean, ambiguous boolean, before text, after text,
  is_last boolean,
  origin text,     -- on a key's last step: the row before its first
  unbroken boolean -- no one else changed the row between the steps
) on commit delete rows;

-- Updates that gave a row another key, as hashes of the two keys. Without a key, the whole row stands in for it.
create temporary table belay_rekey (relation oid, was bigint, became bigint) on commit delete rows;

-- Joins each of those keys to the next, and to its row in the plan, in both directions.
create temporary table belay_tie (one bigint, other bigint) on commit delete rows;
create index on belay_tie (one);

-- One move for each row. A row with a `kind` is in conflict, and stays as it is.
create temporary table belay_plan (
  id bigint primary key, relation oid, origin text, agent text, location tid, old_row text, new_row text,
  rekeyed boolean default false, -- the move gives the row back an earlier key
  pending boolean default false, kind text, reason text
) on commit delete rows;

create temporary view belay_move as
  select * from belay_plan where kind is null and old_row is distinct from new_row;

-- Each image of the chosen actions as a move of its own. Its address serves as its id.
create temporary view belay_reversed as
  select ('x' || encode(tidsend(i.ctid), 'hex'))::bit(48)::bigint as id, relation, location,
         i.new_row as old_row, i.old_row as new_row
  from (select distinct tx, table_oid, relation from belay_source) source
  join belay.image i using (tx, table_oid)
  where i.old_row is not null or i.new_row is not null;

create temporary view belay_reversed_move as
  select * from belay_reversed where old_row is distinct from new_row;
