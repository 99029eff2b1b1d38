select tx
from belay.action a
where reverses is null and at >= $2
  and exists (select from jsonb_to_recordset(changes) c (layout uuid) where layout = any ($1))
order by at, tx
