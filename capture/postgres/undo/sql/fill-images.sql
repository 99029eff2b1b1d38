-- Whether any value of the table $1 stays unknown.
with filled as (
  insert into belay_filled
  select id, $1, old_row, new_row, omitted
  from belay.filled_images($1,
    'select id, location, nested, old_row, new_row, omitted from pg_temp.belay_saved where relation = ' || $1::oid, true)
  returning omitted)
select count(omitted) > 0 as "lacksValues" from filled
