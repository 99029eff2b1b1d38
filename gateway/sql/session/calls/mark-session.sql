select belay.pack(belay.mark_session(belay.unpack($1)))
