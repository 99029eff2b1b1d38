-- Marked before any image goes, so that an undo never meets an action with half of its images. $1 is the runs.
with chosen as (select tx from belay.action where run = any ($1) and images <> 'forgotten' limit $2),
marked as (
  update belay.action a
  set images = 'forgotten', record = jsonb_set(record, '{statements}', '[]'), xid = pg_current_xact_id()
  from chosen
  where a.tx = chosen.tx
  returning a.tx, reverses
),
queued as (insert into belay.erasure select tx from marked on conflict do nothing)
select count(*)::integer as marked, count(*) filter (where reverses is null)::integer as actions from marked
