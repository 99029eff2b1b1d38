-- $1: redo, $2: runs, $3: one action or null, $4: since, $5: until, $6: there is a selection.
with in_scope as not materialized (
  select * from belay.action
  where run = any ($2) and reverses is null and ($3::bigint is null or tx = $3)
    and date_trunc('milliseconds', at) between $4 and $5 -- as precisely as the ledger has it
),
asked as (
  select * from in_scope where case when $1 then undone_by is not null or partly_undone else undone_by is null end
),
chosen as (
  select * from asked where not $1
  union all
  select * from belay.action
  where $1 and tx in (select undone_by from asked union select undo from belay.remainder where tx in (select tx from asked))
),
usable as (select * from chosen where images = 'kept' or images = 'none' and $1),
listed as (
  insert into belay_action
  select tx, at, coalesce(rest.changes, usable.changes), rest.schema_steps,
    coalesce(jsonb_path_exists(record, '$.hazards[*] ? (@.kind == "schema" || @.kind == "uncaptured")'), false), not $6
  from usable
  left join lateral (
    select changes, schema_steps from belay.remainder r where partly_undone and r.tx = usable.tx order by turn desc limit 1
  ) rest on true
)
select
  -- Not a join: without statistics on belay.action, that would be planned as a loop within a loop.
  (select count(distinct one) from usable, unnest(coalesce(reverses, array[tx])) one)::integer as actions,
  (select count(*) from chosen where images in ('expired', 'forgotten')
     and (changes <> '[]' or record -> 'hazards' = '[]' or reverses is not null))::integer as erased,
  (select count(distinct one) from chosen, unnest(reverses) one)::integer - (select count(*) from asked)::integer as "undoneWith",
  (select count(*) from in_scope where images <> 'none')::integer as captured,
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
