with recursive held (id) as (
  select id from belay_plan where kind is not null
  union
  -- One index probe for each, however long the chain.
  select other from held, lateral (select other from belay_tie where one = held.id offset 0) tied
)
update belay_plan
set kind = 'half-skipped', reason = 'the run turned one row into another, and the other is in conflict'
where id in (select id from held) and kind is null and old_row is distinct from new_row
