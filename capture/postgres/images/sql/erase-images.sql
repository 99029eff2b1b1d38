with batch as (select tx from belay.erasure order by tx limit 500),
erased as (
  delete from belay.image
  where ctid = any (array(select ctid from belay.image where tx = any (array(select tx from batch)) limit $1))
  returning 1
),
erased_saved as (
  delete from belay.saved_row
  where ctid = any (array(select ctid from belay.saved_row where tx = any (array(select tx from batch)) limit $1))
  returning 1
),
erased_inverses as (delete from belay.schema_change where tx = any (array(select tx from batch))),
erased_remainders as (delete from belay.remainder where tx = any (array(select tx from batch))),
finished as (
  delete from belay.erasure
  where tx in (select tx from batch) and (select count(*) from erased) < $1 and (select count(*) from erased_saved) < $1
)
select exists (select from batch) as "found"
