delete from belay.note;
delete from belay.session where pid not in (select pid from pg_stat_activity);
