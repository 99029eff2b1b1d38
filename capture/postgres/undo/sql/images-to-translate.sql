select ord, id, location, nested, old_row, new_row, omitted from belay_original where layout = $1
