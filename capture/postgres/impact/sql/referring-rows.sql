select * from belay.referring_rows($1, $2, $3, $4, $5)
