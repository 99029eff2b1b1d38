delete from belay_plan where relation = $1 and kind = 'row-gone' and choice = 'restore'
