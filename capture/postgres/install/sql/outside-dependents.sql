-- What DROP SCHEMA … CASCADE would take that is not Belay's, such as a user's view over its tables.
select distinct pg_describe_object(d.classid, d.objid, 0) as name
from pg_depend d
where d.deptype = 'n'
  and (pg_identify_object(d.refclassid, d.refobjid, 0)).schema = 'belay'
  and d.refobjid >= 16384
  and coalesce((pg_identify_object(d.classid, d.objid, 0)).schema, '') <> 'belay'
  and d.classid not in ('pg_trigger'::regclass)
