select to_regclass('belay.checkpoint') is not null as found
