-- These runs and their ancestors, parents first.
with recursive lineage as (
  select * from belay.run where id = any ($1)
  union
  select r.* from belay.run r join lineage on r.id = lineage.parent
)
select id, name, parent, created_at as "createdAt" from lineage order by created_at
