select old_row, new_row from belay_move where relation = $1 order by id limit $2
