select belay.pack(belay.catalog_stamps(belay.unpack($1)))
