select ord, id, location, nested, old_row, new_row from belay_original where layout = $1
