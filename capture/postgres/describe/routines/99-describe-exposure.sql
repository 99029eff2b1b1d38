-- Whether a statement opens rows to people who could not see them before the run. No undo takes back what they read.

create or replace function belay.own_inverses()
returns setof jsonb
language sql stable as $$
  select inverse from belay.own_schema_changes() where not belay.is_default_run()
$$;

create or replace function belay.made_by_run(relation oid)
returns boolean
language sql stable security definer as $$
  select not belay.is_default_run() and 0 = any (belay.made_in(relation))
$$;

create or replace function belay.secured_by_run(relation oid)
returns boolean
language sql stable security definer as $$
  select exists (
    select from belay.own_inverses() inverse
    where jsonb_path_exists(inverse, '$.afterRows[*][*].sql ? (@ == $off)',
      jsonb_build_object('off', format('alter table %s disable row level security', relation::regclass))))
$$;

-- How to create each policy of this name that the run has dropped from the table.
create or replace function belay.dropped_by_run(relation oid, policy name)
returns jsonb
language sql stable security definer as $$
  select coalesce(jsonb_agg(distinct statement), '[]')
  from belay.own_inverses() inverse, jsonb_path_query(inverse, 'strict $.**.sql', silent => true) statement
  where starts_with(statement #>> '{}', format('create policy %I on %s ', policy, relation::regclass))
$$;

-- Whether the relation, or what lies behind a view or beneath a parent, has rows that are not the run's own.
create or replace function belay.shows_others_rows(relation oid)
returns boolean
language sql set search_path = pg_catalog, pg_temp as $$
  with recursive reached (oid) as (
    select relation
    union
    select next.oid from reached, lateral (
      select inhrelid from pg_inherits where inhparent = reached.oid
      union all
      select refobjid from pg_rewrite w
      join pg_depend on classid = 'pg_rewrite'::regclass and objid = w.oid and refclassid = 'pg_class'::regclass
      where ev_class = reached.oid and ev_type = '1') next (oid)
  )
  select exists (
    select from reached join pg_class c using (oid)
    where case when relkind = 'r' and relpersistence <> 't' then not belay.describe_is_empty(oid) and not belay.made_by_run(oid)
               else relkind = 'f' end)
$$;

-- question: a relation's name, or `schema` alone with `all`; `by`, one of the kinds of Opening in the classifier.
create or replace function belay.describe_exposure(question jsonb, search_path name[])
returns jsonb
language sql set search_path = pg_catalog, pg_temp as $$
  select coalesce(jsonb_agg(belay.describe_table(c.oid) || jsonb_build_object('dropped',
    case when question ->> 'by' = 'policy' and question ? 'policy' then belay.dropped_by_run(c.oid, question ->> 'policy') else '[]' end)), '[]')
  from pg_class c
  where c.oid = any (case when question ? 'all'
      then array(select oid from pg_class where relnamespace = any (belay.describe_schemas(question, search_path))
        and relkind in ('r', 'p', 'v', 'm', 'f'))
      else belay.describe_matches(question, search_path) end)
    and case
      when question ->> 'by' = 'grant' then belay.shows_others_rows(c.oid) and exists (
        select from jsonb_array_elements_text(question -> 'privileges') privilege
        where not has_table_privilege('public', c.oid, privilege))
      when not relrowsecurity or question ->> 'by' = 'no-force' and not relforcerowsecurity then false
      when question ->> 'by' = 'dropped-policy'
        and not exists (select from pg_policy where polrelid = c.oid and polname = question ->> 'policy' and not polpermissive) then false
      else belay.shows_others_rows(c.oid) and not belay.secured_by_run(c.oid)
    end
$$;
