-- The rows that a person keeps as they are, with their earlier and later selves.
with recursive kept (id) as (
  select id from belay_plan where choice = 'keep-row'
  union
  select other from kept, lateral (select other from belay_tie where one = kept.id and not by_amount offset 0) tied
)
update belay_plan set kind = 'kept', pending = false where id in (select id from kept) and kind is distinct from 'unselected'
