-- $1: the tables, $2: the policy's entries.
select belay.undo_rules($1,
  'select nested, old_row, new_row from pg_temp.belay_original where relation = %s',
  'select at, old_row, new_row from pg_temp.belay_image where relation = %s',
  (select coalesce(jsonb_object_agg(relation, jsonb_build_object('log', log, 'stamps', stamps)), '{}')
   from (
     select relation, min(recorded ->> 'log') as log, jsonb_object_agg(key, value) filter (where value = 'trigger') as stamps
     from (select distinct relation, recorded - 'appends' as recorded from belay_source where recorded is not null and relation is not null) s
     left join jsonb_each_text(recorded -> 'stamps') on true
     group by relation) tables),
  $2) as rules
