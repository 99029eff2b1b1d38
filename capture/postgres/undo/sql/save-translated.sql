insert into belay_translated
select $1, ord, id, location, nested, old_row, new_row, belay.texts(omitted)
from unnest($2::bigint[], $7::bigint[], $3::tid[], $4::boolean[], belay.normalise($1, $5), belay.normalise($1, $6), $8::jsonb[])
  i (ord, id, location, nested, old_row, new_row, omitted)
