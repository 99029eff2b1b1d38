-- Those that include Belay's tables, or would once they exist. FOR ALL TABLES cannot be altered, so such a one is made
-- again under its name: for whole schemas, which takes a superuser, or else for the tables that it has now.
select pubname::text as name, puballtables or by_schema as "takesNewTables", pubowner::regrole::text as owner,
  pg_has_role(pubowner, 'usage') and (not puballtables or is_superuser or owns_tables) as "canMend",
  case
    when puballtables then format(
      'BEGIN; DROP PUBLICATION %1$I; CREATE PUBLICATION %1$I %2$s WITH (publish = %3$L, publish_via_partition_root = %4$s%5$s); COMMIT;',
      pubname,
      case when not is_superuser and pg_has_role(pubowner, 'usage') and owns_tables then 'FOR TABLE ' || users_tables
      else (
        select 'FOR TABLES IN SCHEMA ' || string_agg(quote_ident(nspname), ', ' order by nspname)
        from pg_namespace where nspname !~ '^pg_' and nspname not in ('belay', 'information_schema'))
      end,
      concat_ws(', ', case when pubinsert then 'insert' end, case when pubupdate then 'update' end,
        case when pubdelete then 'delete' end, case when pubtruncate then 'truncate' end),
      pubviaroot::text,
      case when to_jsonb(p) ->> 'pubgencols' = 's' then ', publish_generated_columns = stored' end)
    else concat_ws(' ',
      case when by_schema then format('ALTER PUBLICATION %I DROP TABLES IN SCHEMA belay;', pubname) end,
      case when listed is not null then format('ALTER PUBLICATION %I DROP TABLE %s;', pubname, listed) end)
  end as mend
from pg_publication p,
  lateral (
    select current_setting('is_superuser')::boolean as is_superuser,
      exists (select from pg_publication_namespace where pnpubid = p.oid and pnnspid = to_regnamespace('belay')) as by_schema,
      (select string_agg(format('belay.%I', relname), ', ' order by relname)
       from pg_publication_rel join pg_class c on c.oid = prrelid
       where prpubid = p.oid and relnamespace = to_regnamespace('belay')) as listed
  ) own,
  lateral (
    select string_agg(format('%I.%I', schemaname, tablename), ', ' order by schemaname, tablename) as users_tables,
      coalesce(bool_and(pg_has_role(tableowner, 'usage')), true) as owns_tables
    from pg_publication_tables t join pg_tables using (schemaname, tablename)
    where p.puballtables and t.pubname = p.pubname and schemaname <> 'belay'
  ) users
where puballtables or by_schema or listed is not null
order by pubname
