select belay.pack(belay.probe_task(belay.unpack($1)))
