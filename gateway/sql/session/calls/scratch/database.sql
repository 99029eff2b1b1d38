select convert_to(jsonb_build_object('name', pg_catalog.current_database(), 'pid', pg_catalog.pg_backend_pid())::text, 'UTF8')
