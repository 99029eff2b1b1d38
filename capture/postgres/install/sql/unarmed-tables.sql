-- It runs every few seconds. Tables whose triggers are alike get the same answer, so only one of each kind is examined.
with kind as materialized (
  select array_agg(t.oid) as tables, belay.is_armed(min(t.oid)) as armed
  from belay.user_tables() t
  left join pg_trigger r on r.tgrelid = t.oid and r.tgname = 'belay_capture'
  left join pg_trigger e on e.tgrelid = t.oid and e.tgname = 'belay_truncate'
  group by
    r.tgfoid, r.tgtype, r.tgenabled, r.tgattr::text, r.tgqual::text collate "C",
    e.tgfoid, e.tgtype, e.tgenabled, e.tgattr::text, e.tgqual::text collate "C"
)
select oid, oid::regclass::text as name, pg_has_role(relowner, 'usage') as owned, relowner::regrole::text as owner,
  (select rolsuper from pg_roles r where r.oid = relowner) as "ownerIsSuperuser"
from pg_class
where oid = any (array(select unnest(tables) from kind where not armed))
order by oid
