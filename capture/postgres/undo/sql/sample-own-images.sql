select old_row, new_row, omitted from belay.image where tx = (select belay.this_transaction()) and table_oid = $1 limit $2
