select belay.rehearse($1)
