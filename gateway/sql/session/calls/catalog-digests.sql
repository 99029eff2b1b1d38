select belay.pack(belay.catalog_digests(belay.unpack($1)))
