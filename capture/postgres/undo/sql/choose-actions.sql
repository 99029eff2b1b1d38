-- $1: redo, $2: runs, $3: one action or null, $4: since.
with asked as (
  select * from belay.action
  where run = any ($2) and reverses is null and ($3::bigint is null or tx = $3) and at >= $4
    and (undone_by is not null) = $1
),
chosen as (
  select * from asked where not $1
  union all
  select * from belay.action where $1 and tx in (select undone_by from asked)
),
usable as (
  insert into belay_action select tx, at, changes from chosen where images = 'kept' or images = 'none' and $1
)
select
  -- Not a join: without statistics on belay.action, that would be planned as a loop within a loop.
  (select coalesce(sum(coalesce(cardinality(reverses), 1)), 0) from chosen
   where images = 'kept' or images = 'none' and $1)::integer as actions,
  (select count(*) from chosen where images in ('expired', 'forgotten')
     and (changes <> '[]' or record -> 'hazards' = '[]' or reverses is not null))::integer as erased,
  (select coalesce(sum(cardinality(reverses)), 0) from chosen)::integer - (select count(*) from asked)::integer as "undoneWith",
  (select count(*) from belay.action
   where run = any ($2) and reverses is null and ($3::bigint is null or tx = $3) and at >= $4 and images <> 'none'
  )::integer as captured,
  array(
    select distinct hazard ->> 'reason'
    from chosen, jsonb_array_elements(record -> 'hazards') hazard
    where hazard ->> 'kind' in ('schema', 'uncaptured')
    union
    -- An undo has no record of its own, and goes ahead even if its redo could not be captured.
    select hazard ->> 'reason'
    from chosen join belay.schema_change using (tx), jsonb_array_elements(summary -> 'hazards') hazard
    where $1
  ) as "noInverse"
