select distinct format('trigger %I on %s', tgname, coalesce(pg_partition_root(tgrelid), tgrelid::regclass)) as trigger,
  array(
    select distinct coalesce(channel[1], channel[2])
    from regexp_matches(prosrc, $$\mpg_notify\s*\(\s*'([^']+)'\s*,|\mnotify\s+(\w+)\s*[,;]$$, 'gi') channel) as channels
from pg_trigger
join pg_proc p on p.oid = tgfoid
where tgrelid in (select relation from belay_damage) and tgenabled <> 'D' and prosrc ~* '\m(notify|pg_notify)\M'
order by 1
