-- An undo's working tables. They can be written in a read-only transaction, so a dry run provably changes nothing.
create temporary table belay_action (
  tx bigint primary key, at timestamptz,
  changes jsonb, schema_steps integer[], -- what earlier undos have left of it
  has_gaps boolean,                      -- it did something that has no inverse
  touched boolean                        -- this undo is about some of it
) on commit delete rows;

-- One row for each entry in those changes: a table in a step. `ord` orders them.
create temporary table belay_source (
  tx bigint, at timestamptz, entry integer, saved_step integer, table_oid oid, layout uuid, ord bigint,
  deltas text[], nested_deltas boolean, updated bigint, total bigint, inserted bigint,
  recorded jsonb,     -- what the drill took for a log or a stamp
  done_columns text[], -- the origins of the columns that an earlier undo has taken back
  relation oid,       -- the live table
  translated boolean, -- its columns have changed, so its images are in belay_translated
  stays "char"[] default '{}' -- in a log: the causes of the inserts that stay. So do triggers' updates.
) on commit delete rows;

create temporary table belay_translated (
  relation oid, ord bigint, id bigint, location tid, nested boolean, old_row text, new_row text, omitted text[]
) on commit delete rows;

-- The images as they were taken. An image's address serves as its id.
create temporary view belay_original as
  select s.relation, s.ord, belay.address_as_number(i.ctid) as id, s.tx, s.at, s.entry, s.layout, s.translated,
    i.table_oid, i.location, i.cause, i.cause = 'n' as nested, i.old_row, i.new_row, i.omitted,
    i.new_row is not null and (i.old_row is null or i.cause = 'n') and i.cause = any (s.stays) as stays
  from belay_source s
  join belay.image i on i.tx = s.tx and i.step = s.saved_step and i.table_oid = s.table_oid
  where i.old_row is not null or i.new_row is not null;

-- The images to take back, in their tables' present layout.
create temporary view belay_saved as
  select relation, ord, id, at, location, nested, old_row, new_row, omitted from belay_original where not translated and not stays
  union all
  select relation, ord, t.id, at, t.location, t.nested, t.old_row, t.new_row, t.omitted
  from belay_translated t
  join belay_source s using (relation, ord)
  where not (t.new_row is not null and (t.old_row is null or t.nested) and case when t.nested then 'n'::"char" else 's'::"char" end = any (s.stays));

-- Those that omit large values, as belay.filled_images gives them.
create temporary table belay_filled (
  id bigint primary key, relation oid, old_row text, new_row text, omitted text[]
) on commit delete rows;

-- The images to take back, as whole rows.
create temporary view belay_image as
  select relation, ord, id, at, location, nested,
    case when omitted is null then old_row else (select f.old_row from belay_filled f where f.id = s.id) end as old_row,
    case when omitted is null then new_row else (select f.new_row from belay_filled f where f.id = s.id) end as new_row
  from belay_saved s;

create temporary table belay_step (
  relation oid, id bigint, ord bigint, nested boolean, ambiguous boolean, before text, after text,
  is_last boolean,
  origin text,     -- on a key's last step: the row before its first
  unbroken boolean -- no one else changed the row between the steps
) on commit delete rows;

-- Updates that gave a row another key, as hashes of the two keys. Without a key, the whole row stands in for it.
create temporary table belay_rekey (relation oid, was bigint, became bigint) on commit delete rows;

-- Joins each of those keys to the next, and to its row in the plan, in both directions.
-- `by_amount` joins the rows whose amounts one transaction changed together.
create temporary table belay_tie (one bigint, other bigint, by_amount boolean default false) on commit delete rows;
create index on belay_tie (one);

-- One move for each row. A row with a `kind` stays as it is: it is 'unselected', 'kept' by a person, or in conflict.
create temporary table belay_plan (
  id bigint primary key, relation oid, origin text, agent text, location tid, old_row text, new_row text,
  rekeyed boolean default false, -- the move gives the row back an earlier key
  choice text,                   -- a resolution, or 'keep-row'
  pending boolean default false, kind text, reason text, subtractable boolean
) on commit delete rows;

create temporary view belay_move as
  select * from belay_plan where kind is null and old_row is distinct from new_row;

create temporary view belay_conflict as
  select * from belay_plan where kind not in ('unselected', 'kept');

-- Under a selection of columns, the steps that changed others. Those that are `partly` done changed a selected one too.
create temporary table belay_unfinished (id bigint, ord bigint, partly boolean) on commit delete rows;

-- The entries and schema changes that are dealt with, and the images that are left of those entries.
create temporary table belay_settled (tx bigint, entry integer, schema_step integer) on commit delete rows;
create temporary table belay_left (
  tx bigint, entry integer, done_columns text[], was_selected boolean,
  table_oid oid, location tid, cause "char", old_row text, new_row text, omitted text[]
) on commit delete rows;

-- Each image of the chosen actions as a move of its own. One that omits a value cannot be.
create temporary view belay_reversed as
  select belay.address_as_number(i.ctid) as id, relation, location,
         i.new_row as old_row, i.old_row as new_row
  from (select distinct tx, table_oid, relation from belay_source) source
  join belay.image i using (tx, table_oid)
  where (i.old_row is not null or i.new_row is not null) and i.omitted is null;

create temporary view belay_reversed_move as
  select * from belay_reversed where old_row is distinct from new_row;
