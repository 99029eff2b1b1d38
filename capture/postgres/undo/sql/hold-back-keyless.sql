-- Where a keyless row cannot be found, putting back what it was made from would leave both.
with recursive ancestor (row) as (
  select agent from belay_plan where relation = $1 and kind = 'row-gone'
  union
  select old_row from belay_image join ancestor on new_row = ancestor.row where relation = $1
)
update belay_plan
set kind = 'row-gone', reason = 'the row that replaced it was changed or deleted since'
where relation = $1 and kind is null and origin in (select row from ancestor)
