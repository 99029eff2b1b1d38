-- Unlike an undo's choice, this takes actions whole, undone or not. $1: runs, $2: some of their actions or null, $3: since, $4: until.
with own as materialized (
  select tx, at, undone_by,
    ($2::bigint[] is null or tx = any ($2)) and date_trunc('milliseconds', at) between $3 and $4 as is_asked
  from belay.action where run = any ($1) and reverses is null),
-- An undo is recorded under the run that was named, which may be a parent of these.
reversal as materialized (select tx, unnest(reverses) as reversed from belay.action where reverses is not null),
undo as (select r.tx, own.tx as original, is_asked, undone_by from reversal r join own on own.tx = r.reversed),
redo as (select r.tx, original, is_asked, undone_by from reversal r join undo on undo.tx = r.reversed),
numbered as materialized (
  select row_number() over (order by at, tx)::integer as n, tx, at, role
  from (
    select tx, case when is_asked then 'damage' else 'own' end as role from own
    union all select tx, case when bool_or(is_asked) then 'repair' else 'own' end from undo group by tx
    union all select tx, case when bool_or(is_asked) then 'redo' else 'own' end from redo group by tx) roles
  join belay.action using (tx)
  where at >= (select min(at) from own where is_asked)),
harm as materialized (
  select n, original, undone_by
  from (select tx, tx as original, undone_by from own where is_asked union select tx, original, undone_by from redo where is_asked) h
  join numbered using (tx)),
events as (
  insert into belay_event
  select n, tx, at, role, finished
  from numbered
  left join (
    select harm.n, case when every(last.n is not null) then max(last.n) end as finished
    from harm left join numbered last on last.tx = undone_by
    group by harm.n) f using (n)),
repairs as (
  insert into belay_repair
  select distinct harm.n, later.n from harm join undo using (original) join numbered later using (tx) where later.n > harm.n),
chosen as materialized (select a.*, role from numbered join belay.action a using (tx)),
listed as (insert into belay_action (tx, at, changes) select tx, at, changes from chosen where images = 'kept')
select
  count(*) filter (where role = 'damage')::integer as actions,
  count(*) filter (where role = 'damage' and images <> 'none')::integer as captured,
  min(at) filter (where role = 'damage' and images <> 'none') as since,
  case when every(undone_by is not null) filter (where role = 'damage' and images <> 'none')
    then max(at) filter (where role = 'repair') end as until,
  count(*) filter (where role <> 'own' and images in ('expired', 'forgotten'))::integer as erased,
  count(*) filter (where role = 'damage' and tx in (select tx from belay.schema_change))::integer as "schemaChanges",
  count(*) filter (where role = 'damage' and record::text ~* '\m(notify|pg_notify)\M')::integer as notifying
from chosen
