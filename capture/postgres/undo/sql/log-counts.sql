-- $1: the logs. For each, the run's rows that stay, and those that its drills appended.
select relation::oid, relation::regclass::text as name,
  (select count(*) from belay_original o where o.relation = l.relation and stays)::integer as kept,
  (select sum(appends) from (
     select max((recorded -> 'appends')::bigint) from belay_source s where s.relation = l.relation group by tx) drills (appends)
  )::float8 as drilled
from unnest($1::oid[]) l (relation)
