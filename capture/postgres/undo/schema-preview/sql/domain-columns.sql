select distinct relation as oid, directly
from belay.domain_columns(to_regtype($1)) join pg_class c on c.oid = relation
where relpersistence <> 't'
