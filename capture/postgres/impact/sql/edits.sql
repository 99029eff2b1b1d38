-- For each damaged row of the table $1, the last time that someone else wrote it while the damage stood.
select distinct on (w.id) after as old_row, found as new_row
from belay_write w
join belay_damage d on d.id = w.id and began <= n and (n < ended) is not false
where w.relation = $1 and overwritten
order by w.id, ord desc
