select convert_to(coalesce(
  (select to_jsonb(format('select %s.%I(%s)', pronamespace::regnamespace, proname,
     (select string_agg('null', ', ') from unnest(proargtypes))))
   from pg_catalog.pg_proc where oid = (question ->> 'function')::oid),
  (select to_jsonb(format('execute %I', name)) from pg_catalog.pg_prepared_statements where name = question ->> 'statement'),
  'null')::text, 'UTF8')
from (select convert_from($1, 'UTF8')::jsonb) request(question)
