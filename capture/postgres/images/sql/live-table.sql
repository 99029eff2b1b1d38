select belay.live_table($1) as "table"
