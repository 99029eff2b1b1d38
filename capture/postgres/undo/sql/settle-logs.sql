-- Entries that hold nothing but rows that stay in a log. $1: the layouts of such logs that are gone.
insert into belay_settled (tx, entry)
select tx, entry from belay_source s
where layout = any ($1)
  or stays <> '{}' and not exists (select from belay_original o where o.tx = s.tx and o.entry = s.entry and not o.stays)
