-- $1: the objects that a step drops, $2: the columns that it retypes, $3: those that it made or altered,
-- $4: the others in its scope, $5: those that it alters, $6: what it makes again, $7 and $8: the tables that its DDL alters and refers to.
select array(select concat(belay.object_id(class, object), ' ', member) from belay.objects_at($3)) as own,
  known, belay.attached_to($1, known) as attached,
  array(select to_jsonb(d) from belay.dependents_of($1, $2) d order by reason) as dependents,
  array(select distinct unnest(belay.rights_lacking($5, $7, $6) || belay.table_rights_lacking($7, $8))) as lacking
from belay.find_objects($3::jsonb || $4::jsonb) known
