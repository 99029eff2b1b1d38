-- An ALTER TABLE that rewrites the table $1 puts its own id on every row, and on some of the table's entries in the catalog.
select distinct belay.full_xid(entry.xmin, belay.newest_xid())::float8 as id
from pg_class c, lateral (
  select c.xmin
  union all select xmin from pg_attribute where attrelid = c.oid
  union all select i.xmin from pg_index join pg_class i on i.oid = indexrelid where indrelid = c.oid) entry
where c.oid = any (belay.with_descendants($1)) and c.relkind = 'r' and c.relfilenode <> c.oid
