-- The user's triggers on the tables $1, and what would keep them from firing.
select belay.table_of_kind(kind) as relation, t.name, t.routine, array_agg((kind % 4)::integer) as operations,
  tgconstraint <> 0 as "isConstraint", owner <> belay.table_of_kind(kind) as "isParents",
  belay.switch_sql(owner, 'trigger', t.name, 'D') as disable, belay.switch_sql(owner, 'trigger', t.name, t.state) as enable,
  case
    when owner <> belay.table_of_kind(kind) then format('it fires for statements on %s, and an undo writes each partition', owner::regclass)
    when belay.agent_role() is not null
    then coalesce(belay.runner_obstacle(), (select belay.agent_lacks(array[owner], '{SELECT,UPDATE}') limit 1)) end as obstacle
from unnest(belay.kinds_on($1)) kind,
  unnest(belay.table_of_kind(kind) || array(select belay.ancestors(belay.table_of_kind(kind)))) owner,
  belay.set_off_by(array[owner::bigint * 4 + kind % 4]) t
join pg_trigger on tgrelid = t.relation and tgname = t.name
where what = 'trigger' and (owner = belay.table_of_kind(kind) or tgtype & 1 = 0)
group by 1, owner, t.name, t.routine, t.state, tgconstraint
order by 1, 2
