select quote_ident(evtname) as name, evtowner::regrole::text as owner, pg_has_role(evtowner, 'usage') as owned,
  quote_ident(proname) || '()' as routine
from pg_event_trigger
join pg_proc p on p.oid = evtfoid
where evtenabled <> 'D'
order by evtname
