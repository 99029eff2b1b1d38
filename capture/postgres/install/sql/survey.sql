with unwritable as (
  select oid, relowner
  from belay.user_tables()
  where not (select bool_and(has_table_privilege(oid, p)) from unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) p)
)
select
  current_user as admin,
  current_setting('server_version') as version,
  current_setting('is_superuser')::boolean as "isSuperuser",
  datdba::regrole::text as "databaseOwner",
  pg_has_role(datdba, 'usage') as "ownsDatabase",
  array(
    select quote_ident(rolname) from pg_roles r
    where pg_has_role(r.oid, 'member with admin option')
      -- Before Postgres 16, CREATEROLE covers every role but a superuser.
      or current_setting('server_version_num')::integer < 160000 and (select rolcreaterole from pg_roles where rolname = current_user)
  ) as grantable,
  current_setting('track_counts')::boolean as counts,
  belay.can_silence_triggers() as "canSilence",
  has_database_privilege(current_database(), 'temporary') as "canUseTemporary",
  (select rolsuper from pg_roles where rolname = $1) as "backendIsSuperuser",
  pg_has_role($1, nspowner, 'member') as "backendOwnsBelay",
  belay.is_intact() as intact,
  (select count(*)::integer from belay.user_tables()) as tables,
  array(
    select oid::regclass::text from belay.user_tables() where belay.has_user_triggers(array[oid]) order by 1
  ) as "withTriggers",
  array(select oid::regclass::text from belay.user_tables() where row_security_active(oid) and pg_has_role(relowner, 'usage') order by 1) as forced,
  array(select oid::regclass::text from belay.user_tables() where row_security_active(oid) and not pg_has_role(relowner, 'usage') order by 1) as hidden,
  array(select oid::regclass::text from unwritable order by 1) as unwritable,
  array(select distinct relowner::regrole::text from unwritable where not pg_has_role(relowner, 'usage')) as "unwritableOwners",
  array(select oid::regclass::text from pg_class where relkind = 'f' order by 1) as "foreign",
  -- The logins that could dump the database but for Belay's tables.
  array(
    select quote_ident(rolname)
    from pg_roles r
    where (rolname = $1 or rolcanlogin and exists (select from belay.user_tables()))
      and exists (select from belay.shareable_tables(r.oid) own where not has_table_privilege(r.oid, own, 'select'))
    order by 1
  ) as "hinderedDumpers",
  (select coalesce(jsonb_object_agg(t.oid::regclass::text, (
      select case
        when count(*) < 2 then 'missing'
        when bool_or(tgenabled = 'D') then 'disabled'
        when bool_or(tgenabled <> 'A') then 'not ENABLE ALWAYS'
        else 'altered'
      end
      from pg_trigger where tgrelid = t.oid and tgname in ('belay_capture', 'belay_truncate'))), '{}')
    from belay.user_tables() t where not belay.is_armed(t.oid)) as "triggerFaults",
  array(
    select t.oid::regclass::text
    from belay.user_tables() t
    where exists (select from pg_trigger where tgrelid = t.oid and tgisinternal and tgenabled = 'D')
    order by 1
  ) as unchecked,
  -- By name, since ENABLE TRIGGER ALL would take ALWAYS from the capture triggers.
  (select string_agg(format('ALTER TABLE %s ENABLE TRIGGER %I;', tgrelid::regclass, tgname), ' ' order by oid)
    from pg_trigger where tgisinternal and tgenabled = 'D') as "checkAgain"
from pg_namespace, pg_database
where nspname = 'belay' and datname = current_database()
