with used as materialized (
  select distinct l.id, l.relation
  from (select distinct layout from belay_action, jsonb_to_recordset(changes) c (layout uuid)) c
  join belay.layout l on l.id = c.layout),
armed as materialized (select tgrelid, belay.identity_in(tgargs) as relation from pg_trigger where tgname = 'belay_capture')
select id as layout, tgrelid as oid, belay.locked_with(tgrelid) as locked
from used left join armed using (relation)
order by tgrelid, id
