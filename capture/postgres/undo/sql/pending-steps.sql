select p.id, p.old_row as current, s.before, s.after, source.layout,
       case when not s.nested then source.deltas end as deltas
from belay_plan p
join belay_step s using (relation, id)
join belay_source source using (relation, ord)
where relation = $1 and pending
order by p.id, s.ord desc
