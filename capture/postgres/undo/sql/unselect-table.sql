update belay_plan set kind = 'unselected', pending = false where relation = $1
