insert into belay_settled (tx, schema_step) values ($1, $2)
