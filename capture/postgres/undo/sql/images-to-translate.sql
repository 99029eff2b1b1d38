select ord, location, cause = 'n' as nested, old_row, new_row
from belay_source
join belay.image using (tx, step, table_oid)
where layout = $1 and (old_row is not null or new_row is not null)
