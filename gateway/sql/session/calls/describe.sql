select belay.pack(belay.describe(belay.unpack($1), pg_catalog.current_schemas(true)))
