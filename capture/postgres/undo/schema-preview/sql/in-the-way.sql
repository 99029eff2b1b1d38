-- $1: the objects that a step drops, $2: the columns that it retypes, $3: all that it and the later steps made or altered,
-- $4: the others in its scope, $5: those that it alters, $6: the tables that its statements name, $7: what it makes again.
select belay.attached_to($1, belay.find_objects($3::jsonb || $4::jsonb)) as attached,
  belay.dependents_in_the_way($1, $2, $3) as dependents,
  belay.rights_lacking($5, $6, $7) as lacking
