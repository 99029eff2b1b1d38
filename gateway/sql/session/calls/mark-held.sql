select belay.pack(belay.mark_held(belay.unpack($1)))
