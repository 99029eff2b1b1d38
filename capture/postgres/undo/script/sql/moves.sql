select old_row, new_row, belay.short_digest(old_row) as digest from belay_move where relation = $1 order by id
