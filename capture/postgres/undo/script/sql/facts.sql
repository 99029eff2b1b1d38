-- What a script checks before it writes. $1: the tables.
select belay.lineage() as database, belay.short_digest(source_digest) as version,
  coalesce(belay.setting('belay.agent_role'), session_user) as agents,
  belay.actions_digest() as actions, belay.tables_digest($1) as tables
from belay.installation
