-- Rows written by transactions that the last drain's snapshot ($1) could not see, in pages after ($2, $3).
-- The upper bound leaves out rows restored from a cluster whose transaction ids ran further.
with unseen as (
  (select * from belay.action
   where (xid, tx) > ($2::xid8, $3::bigint)
     and xid >= coalesce(pg_snapshot_xmax($1), '0')
     and ($1 is null or xid < pg_snapshot_xmax(pg_current_snapshot()))
   order by xid, tx
   limit $4)
  union all
  (select * from belay.action
   where (xid, tx) > ($2::xid8, $3::bigint) and xid = any (array(select pg_snapshot_xip($1)))
   order by xid, tx
   limit $4)
)
-- Commands read a schema that no gateway has upgraded yet. There, the columns that it lacks resolve to the outer nulls.
select page.*
from (select null::timestamptz as expires_at, null::boolean as partly_undone) missing, lateral (
  select tx, xid::text, run, at, record, images, expires_at as "expiresAt",
         case when undone_by is not null then 'undone' when partly_undone then 'partly-undone' else 'committed' end as status,
         reverses is not null as reversal,
         case when record is null or record ? 'outrun' then changes end as changes
  from unseen
  order by unseen.xid, tx
  limit $4
) page
