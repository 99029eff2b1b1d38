select array(select oid from pg_class where relnamespace = to_regnamespace('belay') and relkind = 'r') as tables
