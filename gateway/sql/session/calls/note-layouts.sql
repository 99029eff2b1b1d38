select belay.pack(belay.note_layouts(belay.unpack($1)))
