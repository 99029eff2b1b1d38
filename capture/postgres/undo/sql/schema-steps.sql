select tx, step, inverse
from belay_action
join belay.schema_change using (tx)
where inverse is not null and (schema_steps is null or step = any (schema_steps))
order by at desc, tx desc, step desc
