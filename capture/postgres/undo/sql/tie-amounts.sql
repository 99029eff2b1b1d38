-- A transfer is skipped whole. So is a transaction whose triggers kept count, since its images do not say for which row.
-- $1: the columns that a selection leaves out, as each layout names them. Their amounts stay whole anyway.
with step as materialized (
  select distinct id, tx, nested,
    not deltas <@ coalesce(left_out, '{}') and num_nulls(before, after) = 0 and (nested_deltas or not nested) as is_delta
  from belay_step
  join belay_source using (relation, ord)
  left join jsonb_to_recordset($1) unselected (relation oid, layout uuid, left_out text[]) using (relation, layout)
  where id in (select id from belay_plan where kind is null or kind not in ('unselected', 'kept'))
)
insert into belay_tie
select distinct both_ways.*, true
from step, hashint8extended(tx, 0) hashed, lateral (select hashed | (1::bigint << 63)) transaction (token),
  lateral (values (id, token), (token, id)) both_ways
where is_delta or tx in (select tx from step where is_delta and nested)
