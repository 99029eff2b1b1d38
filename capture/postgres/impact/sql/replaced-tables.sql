-- Those of the tables $1 that were rewritten or truncated after this transaction's snapshot, and so looked empty to it.
select oid::regclass::text as name
from pg_class
where oid in (select unnest(belay.with_descendants(relation)) from unnest($1::oid[]) relation)
  and relkind = 'r' and relfilenode is distinct from pg_relation_filenode(oid)
