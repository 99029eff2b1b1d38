-- What other actions have inserted into the table $1 since the chosen ones added to it, or updated by more than adding.
with own as (select * from belay_source where relation = $1 and cardinality(deltas) > 0)
select extract(epoch from a.at)::float8 as at, c.layout, c.deltas, i.old_row, i.new_row
from belay.action a
cross join jsonb_to_recordset(a.changes) c (step integer, "table" oid, layout uuid, deltas text[], inserted bigint, updated bigint)
cross join lateral (select * from belay.image where tx = a.tx and step = c.step and table_oid = c."table" offset 0) i
where a.at > (select min(at) from own) and a.tx not in (select tx from belay_action)
  and a.reverses is null and a.undone_by is null and a.images = 'kept' and i.new_row is not null
  and c.layout in (select id from belay.layout where relation in (select relation from belay.layout where id in (select layout from own)))
  and (c.inserted > 0 or c.updated > 0 and not coalesce(c.deltas, '{}') @> array(select distinct unnest(deltas) from own))
