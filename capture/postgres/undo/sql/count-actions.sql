select count(*)::integer as actions, count(*) filter (where is_left)::integer as "actionsLeft" from belay.outcomes()
