select reason from belay.broken_references($1, $2, hold => $3) limit 1
