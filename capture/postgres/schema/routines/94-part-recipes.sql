-- Recipes for what hangs on a table.

create or replace function belay.part(relation oid, name name, stage text)
returns jsonb
language sql stable as $$
  select jsonb_build_object(
    'name', quote_ident(name), 'stage', stage, 'dropStage', 'drop parts',
    'within', belay.relation_id(relation), 'depth', belay.depth(relation))
$$;

create or replace function belay.switch_sql(relation regclass, kind text, name name, state "char")
returns text
language sql stable as $$
  select format('alter table only %s %s %s %I', relation,
    case state when 'D' then 'disable' when 'A' then 'enable always' when 'R' then 'enable replica' else 'enable' end, kind, name)
$$;

-- The triggers behind a foreign key are named after their OIDs, so they are found by what they run.
create or replace function belay.switch_constraint_triggers(relation regclass, constraint_name name, states jsonb)
returns void
language plpgsql as $$
declare
  statement text;
begin
  for statement in
    select belay.switch_sql(tgrelid, 'trigger', tgname, wanted)
    from pg_constraint c
    join pg_trigger on tgconstraint = c.oid and tgisinternal
    cross join lateral (select coalesce(states ->> tgfoid::regproc::text, 'O')::"char") w (wanted)
    where conrelid = relation and conname = constraint_name and tgenabled <> wanted
  loop
    execute statement;
  end loop;
end
$$;

create or replace function belay.constraint_recipe(object oid)
returns jsonb
language plpgsql stable as $$
begin
  return (
    select belay.part(conrelid, conname, case
        -- A domain takes no new check once an array of it is stored.
        when conrelid = 0 and contype = 'c' and convalidated then 'domain checks'
        when contype = 'n' then 'not null' when contype <> 'f' then 'constraints'
        when conparentid <> 0 then 'keys of partitions' else 'foreign keys' end)
      || jsonb_build_object(
        'rename', format('alter %s rename constraint %I to ', owner, conname),
        -- ALTER CONSTRAINT changes when a foreign key is checked, with no lock on the table that it refers to.
        'definition', case when contype = 'f'
          then regexp_replace(definition, ' DEFERRABLE( INITIALLY DEFERRED)?( NOT VALID)?$', '\2') else definition end,
        'references', belay.relation_id(confrelid), 'domain', belay.object_id('pg_type'::regclass, nullif(contypid, 0)),
        -- A change of type makes it anew, yet it cannot be dropped from under a key.
        'identity', case when contype = 'n' and conrelid <> 0 then concat(conrelid, conkey) end,
        'inherited', contype in ('c', 'n') and not conislocal,
        'dropStage', case when contype = 'f' then 'drop references' else 'drop parts' end,
        'drop', case when contype <> 't' and not into_partition then format('alter %s drop constraint if exists %I',
          replace(owner, 'table ', 'table if exists '), conname) end,
        -- A child by INHERITS is given its parent's, a partition is given its parent's foreign key under the same name,
        -- and a key into a partitioned table gets one for each partition.
        'create', case when contype <> 't' and (conislocal or relispartition)
                        and not exists (
                          select from pg_constraint above
                          where above.oid = c.conparentid and (above.conrelid = c.conrelid or above.conname = c.conname and c.contype = 'f'))
          then case when incomplete then alone else format('alter %s add constraint %I %s', owner, conname, definition) end end,
        'createAlone', alone,
        'properties', belay.comment_property(
          format('constraint %I on %s', conname, case when conrelid = 0 then owner else conrelid::regclass::text end),
          belay.comment_on('pg_constraint', object))
          || case when into_partition then jsonb_build_object('name', belay.property('triggers', null, false,
            format('select belay.name_partition_key(%L, %L, %L)', conrelid::regclass, definition, conname)) || '{"shown": ""}') else '{}' end
          || jsonb_build_object('triggers', belay.property('last', states::text, states is null,
            format('select belay.switch_constraint_triggers(%L, %L, %L)', conrelid::regclass, conname, states)),
            'timing', belay.property('settings', concat(condeferrable, condeferred), true,
              case when contype = 'f' and conparentid = 0 then format('alter %s alter constraint %I %s', owner, conname,
                case when condeferred then 'deferrable initially deferred' when condeferrable then 'deferrable' else 'not deferrable' end) end)))
    from pg_constraint c
    left join pg_class on pg_class.oid = conrelid,
      lateral (select
        case when conrelid = 0 then 'domain ' || contypid::regtype else 'table ' || conrelid::regclass end,
        belay.rereadable(pg_get_constraintdef(object)),
        (select jsonb_object_agg(tgfoid::regproc, tgenabled) from pg_trigger where tgconstraint = object and tgisinternal and tgenabled <> 'O'),
        conparentid <> 0 and exists (select from pg_constraint above where above.oid = c.conparentid and above.conrelid = c.conrelid),
        relkind = 'p' and contype in ('p', 'u', 'x') and (select not indisvalid from pg_index where indexrelid = conindid)
      ) k (owner, definition, states, into_partition, incomplete),
      lateral (select case when relkind = 'p' and contype in ('p', 'u', 'x')
        then format('alter table only %s add constraint %I %s', conrelid::regclass, conname, definition) end) a (alone)
    where c.oid = object);
end
$$;

create or replace function belay.trigger_recipe(object oid)
returns jsonb
language plpgsql stable as $$
begin
  return (
    select belay.part(tgrelid, tgname, 'triggers') || jsonb_build_object(
      'rename', format('alter %s rename to ', target),
      'drop', format('drop trigger if exists %I on %s', tgname, tgrelid::regclass),
      'definition', definition,
      -- A partition is given its parent's.
      'create', case when tgparentid = 0 then definition end,
      'properties', belay.comment_property(target, belay.comment_on('pg_trigger', object)) || jsonb_build_object(
        'enabled', belay.property('last', tgenabled::text, tgenabled = 'O', belay.switch_sql(tgrelid, 'trigger', tgname, tgenabled))))
    from pg_trigger, format('trigger %I on %s', tgname, tgrelid::regclass) target, belay.rereadable(pg_get_triggerdef(object)) definition
    where oid = object);
end
$$;

create or replace function belay.rule_recipe(object oid)
returns jsonb
language sql stable as $$
  select belay.part(ev_class, rulename, 'triggers') || jsonb_build_object(
    'rename', format('alter %s rename to ', target),
    'drop', format('drop rule if exists %I on %s', rulename, ev_class::regclass),
    'definition', definition, 'create', definition,
    'properties', belay.comment_property(target, belay.comment_on('pg_rewrite', object)) || jsonb_build_object(
      'enabled', belay.property('last', ev_enabled::text, ev_enabled = 'O', belay.switch_sql(ev_class, 'rule', rulename, ev_enabled))))
  from pg_rewrite, format('rule %I on %s', rulename, ev_class::regclass) target, belay.rereadable(pg_get_ruledef(object)) definition
  where oid = object
$$;

create or replace function belay.policy_recipe(object oid)
returns jsonb
language plpgsql stable as $$
begin
  return (
    select belay.part(polrelid, polname, 'triggers') || jsonb_build_object(
      'rename', format('alter %s rename to ', target),
      'drop', format('drop policy if exists %I on %s', polname, polrelid::regclass),
      'definition', definition, 'create', format('create %s %s', target, definition),
      'properties', belay.comment_property(target, belay.comment_on('pg_policy', object)))
    from pg_policy, format('policy %I on %s', polname, polrelid::regclass) target,
      belay.rereadable(concat(
        'as ', case when polpermissive then 'permissive' else 'restrictive' end,
        ' for ', case polcmd when 'r' then 'select' when 'a' then 'insert' when 'w' then 'update' when 'd' then 'delete' else 'all' end,
        ' to ', (select string_agg(belay.grantee_sql(role), ', ') from unnest(polroles) role),
        ' using (' || pg_get_expr(polqual, polrelid) || ')', ' with check (' || pg_get_expr(polwithcheck, polrelid) || ')')) definition
    where oid = object);
end
$$;

create or replace function belay.statistics_recipe(object oid)
returns jsonb
language sql stable as $$
  select belay.part(stxrelid, stxname, 'triggers') || belay.named('statistics', stxnamespace, stxname) || jsonb_build_object(
    'create', pg_get_statisticsobjdef(object),
    'properties', belay.owner_property(target, stxowner) || belay.comment_property(target, belay.comment_on('pg_statistic_ext', object))
      || jsonb_build_object('target', belay.property('settings', stxstattarget::text, coalesce(stxstattarget, -1) = -1,
        format('alter %s set statistics %s', target, coalesce(stxstattarget, -1)))))
  from pg_statistic_ext, format('statistics %s.%I', stxnamespace::regnamespace, stxname) target
  where oid = object
$$;

create or replace function belay.published_table_recipe(object oid)
returns jsonb
language sql stable as $$
  select belay.part(prrelid, pubname, 'last') || jsonb_build_object(
    'drop', format('alter publication %I drop table only %s', pubname, prrelid::regclass),
    'create', format('alter publication %I add table only %s%s%s', pubname, prrelid::regclass,
      (select ' (' || string_agg(quote_ident(name), ', ') || ')' from unnest(belay.column_names(prrelid, prattrs::int2[])) name),
      ' where (' || pg_get_expr(prqual, prrelid) || ')'))
  from pg_publication_rel r
  join pg_publication p on p.oid = prpubid
  where r.oid = object
$$;
