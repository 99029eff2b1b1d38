insert into belay_unfinished select * from json_populate_recordset(null::belay_unfinished, $1)
