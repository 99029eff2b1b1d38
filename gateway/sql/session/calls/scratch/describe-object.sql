-- Only the server's own objects are asked about. Any but a database is taken to exist.
select convert_to(jsonb_build_object(
  'found', array(
    select jsonb_build_object('schema', null, 'temporary', false, 'table', null, 'hasMember', true)
    where question ->> 'type' <> 'database'
      or exists (select from pg_catalog.pg_database where datname = (question ->> 'name')::name)),
  'homes', '[]'::jsonb,
  'losses', '[]'::jsonb,
  'reachesBelay', false)::text, 'UTF8')
from (select convert_from($1, 'UTF8')::jsonb) request(question)
