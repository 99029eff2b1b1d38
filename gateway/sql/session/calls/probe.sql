select belay.pack(belay.probe(belay.unpack($1)))
