select array(select belay.forced_tables($1)) as forced
