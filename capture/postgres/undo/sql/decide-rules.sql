-- $1: the tables, $2: the policy's entries.
with found as (
  select distinct relation, updated > 0 as has_updates, recorded - 'appends' as recorded from belay_source where relation is not null
),
by_table as (
  select relation, min(recorded ->> 'log') as log, jsonb_object_agg(key, value) filter (where value = 'trigger') as stamps,
    -- The drill of every update took these for stamps, so their images need not be read again.
    case when count(distinct coalesce(recorded -> 'stamps', '{}')) filter (where has_updates) = 1
      then jsonb_agg(key) filter (where has_updates and value <> 'policy') end as certain
  from found
  left join jsonb_each_text(recorded -> 'stamps') on true
  group by relation
  having count(recorded) > 0
)
select belay.undo_rules($1,
  'select nested, old_row, new_row from pg_temp.belay_original where relation = %s',
  'select at, old_row, new_row from pg_temp.belay_saved where relation = %s',
  (select coalesce(jsonb_object_agg(relation, to_jsonb(by_table)), '{}') from by_table),
  $2) as rules
