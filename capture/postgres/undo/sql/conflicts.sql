-- A null $1 is no limit.
select id, relation, kind, reason, origin, agent, old_row, subtractable, (select count(*) from belay_conflict)::integer as total
from belay_conflict
order by id
limit $1
