-- $1 is the backend role. With no user table yet, every login would qualify, so then only that role and the owner do.
with user_table as materialized (select oid, relowner from belay.user_tables()),
-- A server can have thousands of logins. This cheap test spares most of them the call below, which repeats it.
reader as materialized (
  select oid, rolname from pg_roles r
  where (rolname = $1
      or r.oid = (select datdba from pg_database where datname = current_database())
      or r.oid in (select relowner from user_table)
      or rolcanlogin and exists (select from user_table))
    and not exists (select from user_table t where not has_table_privilege(r.oid, t.oid, 'select')))
select format('grant select on %s to %I', string_agg(own::text, ', '), rolname) as statement
from reader r, belay.shareable_tables(r.oid) own
where not has_table_privilege(r.oid, own, 'select')
group by rolname
