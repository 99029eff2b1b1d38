-- A null $1 is no limit.
with lacking as (select * from belay_filled where omitted is not null)
select id, relation, kind, reason, origin, agent, old_row, subtractable, "originOmits", "agentOmits",
  (select count(*) from belay_conflict)::integer as total
from belay_conflict
left join (select relation, old_row as origin, min(omitted) as "originOmits" from lacking group by 1, 2) o using (relation, origin)
left join (select relation, new_row as agent, min(omitted) as "agentOmits" from lacking group by 1, 2) a using (relation, agent)
order by id
limit $1
