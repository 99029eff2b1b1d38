select belay.record_commit($1)
