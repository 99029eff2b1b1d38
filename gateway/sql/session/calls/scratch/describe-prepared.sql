select convert_to(to_jsonb(array(
  select statement from pg_catalog.pg_prepared_statements where name = question ->> 'name'))::text, 'UTF8')
from (select convert_from($1, 'UTF8')::jsonb) request(question)
