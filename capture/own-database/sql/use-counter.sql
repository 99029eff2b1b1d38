-- It changes with each session in database $1, before that session can run a statement.
select concat_ws(' ', pg_stat_get_db_sessions($1::oid), pg_stat_get_db_stat_reset_time($1::oid)) as counter
