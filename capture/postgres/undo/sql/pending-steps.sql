select p.id, p.choice, p.old_row as current, s.ord, s.before, s.after, source.layout,
  case when source.nested_deltas or not s.nested then source.deltas end as deltas,
  source.done_columns as "doneColumns", extract(epoch from source.at)::float8 as at
from belay_plan p
join belay_step s using (relation, id)
join belay_source source using (relation, ord)
where relation = $1 and pending
order by p.id, s.ord desc
