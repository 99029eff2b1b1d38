-- After belay.plan_keyless for the table $1: the rows that the run left, and that are no longer there.
with gone as (delete from belay_plan where relation = $1 returning kind, agent)
update belay_write set overwritten = true, found = null
where id in (
  select id
  from (select id, after, row_number() over (partition by after order by role = 'damage' desc, n desc) as copy
        from belay_write where relation = $1) w
  join (select agent as after, count(*) as copies from gone where kind = 'row-gone' group by agent) g using (after)
  where copy <= copies)
