-- Commands read a schema that no gateway has upgraded yet. There, `omitted` resolves to the outer null.
select page.*
from (select null::text[] as omitted) missing, lateral (
  select c.layout, i.old_row, i.new_row, omitted
  from belay.action a
  cross join jsonb_to_recordset(a.changes) c (step integer, "table" oid, layout uuid)
  join belay.image i on i.tx = a.tx and i.step = c.step and i.table_oid = c."table"
  where a.tx = $1 and (i.old_row is not null or i.new_row is not null)
  limit $2
) page
