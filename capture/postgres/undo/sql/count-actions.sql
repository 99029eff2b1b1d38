select count(*)::integer as actions, count(*) filter (where is_left)::integer as "actionsLeft",
  coalesce(bool_or(is_left and tx in (select tx from belay_source where cardinality(deltas) > 0)), false) as "splitsAmounts"
from belay.outcomes()
