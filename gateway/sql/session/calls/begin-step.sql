select belay.pack(belay.begin_step(belay.unpack($1)))
