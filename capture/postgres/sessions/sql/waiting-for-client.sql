-- Those of the backends $1 whose transaction waits for its client. An unfinished batch or COPY counts as active.
select pid, date_part('epoch', now() - xact_start) as "ageSeconds"
from pg_stat_activity
where pid = any ($1) and xact_start is not null and wait_event in ('ClientRead', 'ClientWrite')
order by xact_start
