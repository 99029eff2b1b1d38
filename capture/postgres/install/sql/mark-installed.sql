update belay.installation set version = $1, source_digest = $2
