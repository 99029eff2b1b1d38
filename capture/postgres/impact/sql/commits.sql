-- Where each event stands among the cluster's transactions.
select n, n in (select began from belay_damage) as "beginsDamage", own.id::float8,
  -- An image is written in the same subtransaction as its row.
  array(select distinct belay.full_xid(i.xmin, newest) from belay.image i where i.tx = a.tx)::float8[] as subtransactions,
  coalesce(pg_snapshot_xmax(snapshot)::text::bigint, own.id)::float8 as xmax,
  array(select pg_snapshot_xip(snapshot)::text::float8) as open,
  belay.commit_time(own.id) as "committedAt",
  case
    when exists (
      select from jsonb_to_recordset(changes) c (layout uuid) join belay.layout l on l.id = c.layout
      where lineage <> (select belay.lineage())) then 'restored'
    when newest - own.id not between 0 and 4294967295 then 'wrapped'
    when snapshot is null then 'no-snapshot'
    when not snapshot_is_fresh then 'old-snapshot'
  end as flaw
from belay_event
join belay.action a using (tx),
  belay.newest_xid() newest,
  -- `xid` is that of the last transaction to write the record. The low half of `tx` is that of the first.
  lateral (select a.xid::text::bigint - ((a.xid::text::bigint - tx) & 4294967295)) own (id)
