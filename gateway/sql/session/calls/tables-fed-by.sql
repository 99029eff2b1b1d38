select belay.pack(coalesce(pg_catalog.jsonb_agg(fed), '[]'))
from pg_catalog.jsonb_array_elements_text(belay.unpack($1) operator(pg_catalog.->) 'setsSequences') name,
  pg_catalog.jsonb_array_elements(belay.tables_fed_by(pg_catalog.to_regclass(name))) fed
