-- For each damaged row of the table $1, the last time that someone else wrote it while the damage stood.
select distinct on (w.id) after as old_row, found as new_row, omitted as "oldOmits"
from belay_write w
join belay_damage d on d.id = w.id and began <= n and (n < ended) is not false
left join (
  select new_row as after, min(omitted) as omitted from belay_filled where relation = $1 and omitted is not null group by 1
) lacking using (after)
-- A large value that someone has set to null looks like the image that omits it.
where w.relation = $1 and (overwritten or omitted is not null and found = after)
order by w.id, ord desc
