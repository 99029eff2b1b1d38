with listed as (
  insert into belay_damaged_row
  select relation, concat(began, '/', ended), found
  from (select id, min(began) as began, ended from belay_damage group by id, ended) spans
  join (select distinct on (id) id, relation, found from belay_write order by id, ord desc) latest using (id)
  where found is not null
  returning relation)
select
  (select at from belay_event where n = (select min(began) from belay_damage)) as since,
  (select at from belay_event where n = (select max(ended) from belay_damage having every(ended is not null))) as until,
  array(select distinct relation from listed) as tables
