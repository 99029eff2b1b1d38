-- $1: the objects that a step drops, $2: the columns that it retypes, $3: all that it and the later steps made or altered,
-- $4: the others in its scope, $5: those that it alters, $6: what it makes again, $7 and $8: the tables that its DDL alters and refers to.
select belay.attached_to($1, belay.find_objects($3::jsonb || $4::jsonb)) as attached,
  belay.dependents_in_the_way($1, $2, $3) as dependents,
  array(select distinct unnest(belay.rights_lacking($5, $7, $6) || belay.table_rights_lacking($7, $8))) as lacking
