select belay.pack(belay.capture_fault(belay.unpack($1)))
