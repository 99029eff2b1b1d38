-- A first sieve by text; the caller compares the key itself.
select a.tx, c.layout, i.old_row, i.new_row
from belay.action a
cross join jsonb_to_recordset(a.changes) c (step integer, "table" oid, layout uuid)
join belay.image i on i.tx = a.tx and i.step = c.step and i.table_oid = c."table"
where a.reverses is null and a.at >= $2 and c.layout = any ($1) and (strpos(i.old_row, $3) > 0 or strpos(i.new_row, $3) > 0)
order by a.at, a.tx
