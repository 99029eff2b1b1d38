select current_setting('server_encoding') as encoding,
       exists (select from pg_namespace where nspname = 'belay') as "isProtected",
       exists (select from pg_namespace where nspname = 'belay_ledger') as "isInstalled"
