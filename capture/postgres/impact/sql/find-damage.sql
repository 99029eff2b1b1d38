-- $1: a table, $2: its selected columns or null. Damage ends once an undo of that very action has written each column that
-- it changed, or has left nothing of the action.
with harmful as materialized (
  select id, n, role,
    case when $2::name[] is null then coalesce(changed, '{""}') else array(select unnest(changed) intersect select unnest($2)) end as columns
  from belay_write where relation = $1 and role in ('damage', 'redo'))
insert into belay_damage
select $1, id, h.n, least(finished, (
  select case when every(repaired is not null) then max(repaired) end
  from unnest(columns) name, lateral (
    select min(w.n) from belay_write w
    where w.id = h.id and w.role = 'repair' and (w.changed is null or name = any (w.changed))
      and (select true from belay_repair where damage = h.n and repair = w.n)) r (repaired)))
from (select *, bool_or(role = 'damage') over (partition by id) as is_asked from harmful where columns <> '{}') h
join belay_event using (n)
where is_asked
