with recursive held (id, by_amount) as (
  select id, false from belay_conflict
  union
  -- One index probe for each, however long the chain.
  select other, tied.by_amount from held, lateral (select other, by_amount from belay_tie where one = held.id offset 0) tied
)
update belay_plan p
set kind = 'half-skipped', reason = case when held.by_amount
  then 'its transaction changed amounts together with a row that is in conflict'
  else 'the run turned one row into another, and the other is in conflict' end
from (select id, bool_and(by_amount) as by_amount from held group by id) held
where p.id = held.id and kind is null and old_row is distinct from new_row
