select relation, kind, reason, origin, agent, old_row,
       (select count(*) from belay_plan where kind is not null)::integer as total
from belay_plan
where kind is not null
order by id
limit $1
