select pid, started_at::text as "startedAt" from belay.live_sessions() where run = any ($1)
