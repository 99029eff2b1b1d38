insert into belay_translated
select $1, *
from unnest($2::bigint[], $7::bigint[], $3::tid[], $4::boolean[], belay.normalise($1, $5), belay.normalise($1, $6))
