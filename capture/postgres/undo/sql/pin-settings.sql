select set_config(name, value, false) from belay.pinned_settings()
