-- $1 is the backend role. With no user table yet, every login would qualify, so then only that role and the owner do.
select format('grant select on %s to %I', string_agg(own::text, ', '), rolname) as statement
from pg_roles r, belay.shareable_tables(r.oid) own
where (rolname = $1
    or r.oid = (select datdba from pg_database where datname = current_database())
    or r.oid in (select relowner from belay.user_tables())
    or rolcanlogin and exists (select from belay.user_tables()))
  and not has_table_privilege(r.oid, own, 'select')
group by rolname
