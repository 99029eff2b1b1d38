-- The rows of the table $1 whose images lack a value at one of the places $2, so that --where took it for null.
with lacking as (
  select old_row from belay_filled
  where relation = $1 and exists (select from unnest($2::integer[]) place where omitted[place] is not null)
)
update belay_plan
set kind = 'images-gone', pending = false,
  reason = '--where names a large value that the run left alone, so that was not saved, and someone has replaced or deleted it since'
where relation = $1 and (
  origin in (select old_row from lacking)
  or id in (select id from belay_step where relation = $1 and before in (select old_row from lacking)))
