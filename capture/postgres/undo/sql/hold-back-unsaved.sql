-- A merge never uses a value that the run left alone. Restoring a row from its image would, and must not put null in its place.
with lacking as (
  select coalesce(s.id, p.id) as id, place
  from belay_filled f
  left join belay_step s on s.relation = f.relation and s.before = f.old_row
  left join belay_plan p on p.relation = f.relation and p.origin = f.old_row and s.id is null,
    generate_subscripts(omitted, 1) place
  where f.relation = $1 and omitted[place] is not null
)
update belay_plan p
set kind = 'images-gone',
  reason = 'the run left a large value in it alone, so that was not saved, and someone has replaced or deleted it since'
from lacking
where p.id = lacking.id and kind is null and new_row is not null and (choice = 'restore' or not $2)
  and (belay.cells_at(new_row, array[place]))[1] is null
  and (old_row is null or (belay.cells_at(old_row, array[place]))[1] is not null)
