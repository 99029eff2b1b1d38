-- The user's triggers on the tables $1, and what would keep the agents' role from running them.
select t.relation, t.name, t.routine, array_agg((kind % 4)::integer) as operations,
  belay.switch_sql(t.relation, 'trigger', t.name, 'D') as disable, belay.switch_sql(t.relation, 'trigger', t.name, t.state) as enable,
  case when belay.agent_role() is not null
    then coalesce(belay.runner_obstacle(), (select belay.agent_lacks(array[t.relation], '{SELECT,UPDATE}') limit 1)) end as obstacle
from unnest(belay.kinds_on($1)) kind, belay.set_off_by(array[kind]) t
where what = 'trigger'
group by t.relation, t.name, t.routine, t.state
order by 1, 2
