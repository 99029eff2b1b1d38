-- A materialized view is a cache of its query. No copy is kept of its rows: an undo refreshes it once all rows are back.

-- Differs after a refresh that this transaction made.
create or replace function belay.view_contents(view oid)
returns text
language sql as $$
  select concat(pg_relation_filenode(view), ' ', belay.rows_counted(view))
$$;

create or replace function belay.view_reference(view oid)
returns jsonb
language sql stable as $$
  select jsonb_build_object('oid', view::bigint, 'lineage', belay.lineage(), 'name', view::regclass::text)
$$;

-- A transaction's refreshes are one step, ahead of all others. Returns whether there were any.
create or replace function belay.record_refreshes(views oid[])
returns boolean
language plpgsql as $$
declare
  refreshes jsonb;
  effects jsonb;
begin
  select jsonb_agg(belay.view_reference(c.oid)), jsonb_agg(jsonb_build_object('tool', 'sql', 'op', 'alter',
    'subject', format('materialized view %s.%s', nspname, relname), 'table', jsonb_build_object('schema', nspname, 'name', relname)))
  into refreshes, effects
  from pg_class c join pg_namespace n on n.oid = relnamespace
  -- A captured change of schema answers for what it did to a view.
  where c.oid = any (views) and belay.view_contents(c.oid) is distinct from belay.note('views_filled')::jsonb ->> c.oid::text;
  if refreshes is null then
    return false;
  end if;
  perform set_config('belay.own_write', 'yes', true);
  insert into belay.schema_change as c
  values (belay.this_transaction(), -2, belay.lineage(),
    jsonb_build_object('changed', true, 'hazards', '[]'::jsonb, 'effects', effects, 'bytes', 0, 'drilled', true,
      'drillFailure', null, 'missingPrivileges', '[]'::jsonb, 'undrilled', jsonb_build_object('exact', true,
        'reason', 'the undo of a refresh was recorded and not run; a materialized view is a cache of its query, and undo refreshes it again')),
    '{"beforeRows": [], "afterRows": [], "guards": [], "before": {}, "after": {}, "scope": [], "created": [], "undoLoses": {},
      "tables": [], "movedColumns": []}' || jsonb_build_object('refreshes', refreshes))
  on conflict (tx, step) do update set
    summary = jsonb_set(c.summary, '{effects}', (select jsonb_agg(distinct e) from jsonb_array_elements(c.summary -> 'effects' || effects) e)),
    inverse = jsonb_set(c.inverse, '{refreshes}', (select jsonb_agg(distinct v) from jsonb_array_elements(c.inverse -> 'refreshes' || refreshes) v));
  perform set_config('belay.own_write', '', true);
  return true;
end
$$;

-- The views as they are now. One that was made again, or restored from a dump, is found by its name.
create or replace function belay.find_views(wanted jsonb)
returns jsonb
language sql stable as $$
  select coalesce(jsonb_agg(distinct belay.view_reference(c.oid)), '[]')
  from jsonb_to_recordset(wanted) w (oid oid, lineage text, name text)
  join pg_class c on c.oid = coalesce(
    (select oid from pg_class where oid = w.oid and relkind = 'm' and w.lineage = belay.lineage()), to_regclass(w.name))
  where relkind = 'm'
$$;

-- Each comes before those that read it. One that cannot be refreshed does not stop the undo, and has its `failure`.
create or replace function belay.refresh_views(wanted jsonb)
returns jsonb
language plpgsql set row_security = on as $$
declare
  view regclass;
  failed jsonb;
  done oid[] := '{}';
  outcomes jsonb := '[]';
begin
  for view in
    select c.oid from jsonb_to_recordset(belay.find_views(wanted)) v (oid oid) join pg_class c using (oid)
    where relispopulated
    order by cardinality(belay.relations_remade(belay.relation_id(c.oid))) desc, c.oid
  loop
    -- CONCURRENTLY lets readers in, but only some views allow it.
    failed := belay.run_script(jsonb_build_array(jsonb_build_array(
      jsonb_build_object('sql', format('refresh materialized view concurrently %s', view)))));
    if failed <> '[]' then
      failed := belay.run_script(jsonb_build_array(jsonb_build_array(
        jsonb_build_object('sql', format('refresh materialized view %s', view)))));
    end if;
    done := done || view::oid;
    outcomes := outcomes || jsonb_build_object('name', view::text, 'failure', failed -> 0 ->> 'error');
  end loop;
  perform belay.set_note('views_filled', null);
  perform belay.record_refreshes(done);
  return outcomes;
end
$$;
