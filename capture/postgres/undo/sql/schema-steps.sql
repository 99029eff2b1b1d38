select tx, step, inverse
from belay_action
join belay.schema_change using (tx)
where inverse is not null
order by at desc, tx desc, step desc
