select * from belay.checks_on_moving_rows($1)
