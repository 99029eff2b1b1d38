-- What the damaging actions appended to logs. $1: the layouts of logs that are gone. $2: null, or under a selection the
-- logs that it names. Nothing ties a log's row to the row that it is about, so a selection takes those of whole actions.
select layout, new_row
from belay_original
join belay_event using (tx)
where role in ('damage', 'redo') and (stays or layout = any ($1))
  and ($2::oid[] is null or relation = any ($2) or n in (select began from belay_damage))
