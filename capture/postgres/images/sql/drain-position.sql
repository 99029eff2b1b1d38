select belay.lineage() as lineage, pg_current_snapshot()::text as snapshot
