select pid, run from belay.live_sessions()
