-- What the agents' role ($1) may read changes with every new table, grant and policy.
select format(case when shared then 'grant select on %s to %I' else 'revoke select on %s from %I' end,
  string_agg(c.oid::regclass::text, ', '), rolname) as statement
from pg_roles r
cross join lateral (select array(select belay.shareable_tables(r.oid)::oid) offset 0) allowed (tables)
join pg_class c on relnamespace = 'belay'::regnamespace and relkind = 'r' and not pg_has_role(r.oid, relowner, 'usage')
cross join lateral (select c.oid = any (allowed.tables)) verdict (shared)
where rolname = $1
  and shared <> exists (select from aclexplode(relacl) where grantee = r.oid and privilege_type = 'SELECT')
group by rolname, shared
