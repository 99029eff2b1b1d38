select relation::regclass::text as name from unnest($1::oid[]) relation
