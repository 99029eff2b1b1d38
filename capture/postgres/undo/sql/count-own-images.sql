select table_oid as relation,
       count(*) filter (where old_row is null)::integer as inserted,
       count(*) filter (where old_row is not null and new_row is not null)::integer as updated,
       count(*) filter (where new_row is null)::integer as deleted
from belay.image
where tx = (select belay.this_transaction())
group by table_oid
order by table_oid
