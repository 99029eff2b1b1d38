select coalesce(sum(pg_column_size(cells)), 0)::float8 as bytes
from belay.saved_row
where tx in (select tx from belay_action) and phase = 'before'
