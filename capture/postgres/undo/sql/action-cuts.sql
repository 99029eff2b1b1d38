-- The start of each action, and each schema change, latest first.
select tx, step, inverse
from belay_action a
cross join lateral (
  select -1, null
  union all
  select step, inverse from belay.schema_change where tx = a.tx and inverse is not null
    and (a.schema_steps is null or step = any (a.schema_steps))
) cut (step, inverse)
order by at desc, tx desc, step desc
