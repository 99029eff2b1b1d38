select belay.pack(belay.rehearse(belay.unpack($1)))
