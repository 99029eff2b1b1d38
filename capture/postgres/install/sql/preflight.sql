select pg_is_in_recovery() as "isReplica",
  has_database_privilege(current_database(), 'create') as "canCreate",
  quote_ident(current_user) as role, quote_ident(datname) as database, datdba::regrole::text as "databaseOwner",
  pg_has_role(datdba, 'usage') as "ownsDatabase"
from pg_database
where datname = current_database()
