select tgrelid as oid, tgrelid::regclass::text as name,
  string_agg(format('drop trigger if exists %I on %s', tgname, tgrelid::regclass), '; ') as statement
from pg_trigger
join pg_proc f on f.oid = tgfoid
join pg_class t on t.oid = tgrelid
where f.pronamespace = 'belay'::regnamespace and t.relnamespace <> 'belay'::regnamespace
group by tgrelid
order by tgrelid
