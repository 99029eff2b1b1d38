select inverse from belay.schema_change where tx = $1 and inverse is not null order by step limit $2
