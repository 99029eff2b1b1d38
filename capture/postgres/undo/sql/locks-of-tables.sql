select oid, belay.locked_with(oid) as locked, cardinality(belay.stored_with(oid)) as stored
from (select distinct unnest($1::oid[])) tables (oid)
order by oid
