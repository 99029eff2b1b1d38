update belay_source s
set relation = placed.relation, translated = placed.translated
from jsonb_to_recordset($1) placed (layout uuid, relation oid, translated boolean)
where s.layout = placed.layout
