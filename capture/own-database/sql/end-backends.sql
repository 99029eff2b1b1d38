select pg_terminate_backend(pid, 5000) from pg_stat_activity
where datid = $1::oid and concat(pid, ' ', extract(epoch from backend_start)) = any ($2::text[])
