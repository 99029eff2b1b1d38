delete from belay_plan where relation = $1 and kind is not null
