update belay_plan p
set new_row = merged.new_row, kind = merged.kind, reason = merged.reason, subtractable = merged.subtractable, pending = false
from unnest($2::bigint[], belay.normalise($1, $3), $4::text[], $5::text[], $6::boolean[])
  merged (id, new_row, kind, reason, subtractable)
where p.id = merged.id
