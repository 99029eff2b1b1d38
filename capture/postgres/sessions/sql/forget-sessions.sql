delete from belay.session where pid = any ($1)
