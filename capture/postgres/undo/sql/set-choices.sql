-- $1: the choice for every other row.
update belay_plan p
set choice = coalesce(chosen.choice, $1)
from belay_plan every
left join unnest($2::bigint[], $3::text[]) chosen (id, choice) using (id)
where p.id = every.id and coalesce(chosen.choice, $1) is not null
