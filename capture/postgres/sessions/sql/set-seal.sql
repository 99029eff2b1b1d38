update belay.session set guarantee = $2, seal_request = $3 where pid = $1
