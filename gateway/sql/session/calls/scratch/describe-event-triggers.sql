select convert_to(to_jsonb(array(
  select jsonb_build_object('tags', evttags, 'routine', evtfoid::int8)
  from pg_catalog.pg_event_trigger
  where evtenabled <> 'D' and evtevent <> 'login'))::text, 'UTF8')
from (select convert_from($1, 'UTF8')::jsonb) request(question)
