select belay.pack(belay.catalog_counters())
