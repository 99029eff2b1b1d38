select belay.pack(belay.before_state(belay.unpack($1)))
