-- Whether any value of the table $1 stays unknown. A translation has computed the generated columns without the values.
with filled as (
  insert into belay_filled
  select id, $1, sides[1], sides[2], omitted
  from belay.filled_images($1,
    'select id, location, nested, old_row, new_row, omitted from pg_temp.belay_saved where relation = ' || $1::oid, true),
    lateral (
      select case when id in (select id from belay_translated where omitted is not null)
        then belay.normalise($1, array[old_row, new_row]) else array[old_row, new_row] end
      offset 0) s (sides)
  returning omitted)
select count(omitted) > 0 as "lacksValues" from filled
