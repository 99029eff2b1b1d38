-- $2: columns are selected, which rows that come or go have no part in. Either way only a merge can leave columns out.
update belay_plan
set kind = case when $2 and num_nulls(origin, agent) > 0 then 'unselected' end,
  pending = not ($2 and num_nulls(origin, agent) > 0)
where relation = $1 and kind is null
  and ($2 or id in (select id from belay_step join belay_source using (relation, ord) where done_columns is not null))
