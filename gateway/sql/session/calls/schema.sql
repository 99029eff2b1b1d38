select belay.pack(belay.schema_call(belay.unpack($1)))
