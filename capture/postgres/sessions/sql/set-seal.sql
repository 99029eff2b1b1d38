update belay.session set guarantee = $2 where pid = $1
