select belay.prove_commit($1)
