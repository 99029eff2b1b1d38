select belay.schema_call_packed($1)
