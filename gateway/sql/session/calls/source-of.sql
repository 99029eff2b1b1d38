select belay.pack(belay.source_of(belay.unpack($1)))
