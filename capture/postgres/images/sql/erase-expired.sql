-- As erase-forgotten.sql, for what is due by $1. An action without images loses its statements, and leaves the index.
with chosen as (
  select tx from belay.action
  where (images = 'kept' or images = 'none' and expires_at is not null) and expires_at <= $1
  limit $2
),
marked as (
  update belay.action a
  set images = case when images = 'kept' then 'expired' else images end,
      expires_at = case when images = 'kept' then expires_at end,
      record = jsonb_set(record, '{statements}', '[]'),
      xid = pg_current_xact_id()
  from chosen
  where a.tx = chosen.tx
  returning a.tx, reverses, images
),
queued as (insert into belay.erasure select tx from marked where images = 'expired' on conflict do nothing)
select count(*)::integer as marked, count(*) filter (where reverses is null and images = 'expired')::integer as actions
from marked
