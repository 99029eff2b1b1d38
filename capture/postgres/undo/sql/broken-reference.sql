select reason from belay.broken_references($1, $2) limit 1
