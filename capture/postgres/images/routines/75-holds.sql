-- What an approval needs from the server. None of it runs for a transaction that is not held.

-- Before a held statement is rehearsed. Whatever the mode, the seal then refuses a commit that gets past the gateway.
create or replace function belay.mark_held(request jsonb)
returns jsonb
language plpgsql security definer as $$
begin
  perform belay.require_gateway(request ->> 'key');
  perform belay.set_note('held', 'yes'), belay.arm_seal();
  return 'null';
end
$$;

-- The rows that the transaction found and changed, and the values that its changes of schema destroyed. A row that
-- it wrote itself and then changed again is left out, since that may hold now() or a serial id.
create or replace function belay.before_digest(changes jsonb, saved jsonb)
returns text
language sql as $$
  with tables as (
    select "table", min(format('%I.%I', coalesce(schema, ''), name)) as name
    from jsonb_to_recordset(changes) c ("table" oid, schema text, name text)
    group by 1
  ),
  images as (
    select table_oid, old_row, new_row from belay.images() where omitted is null
    union all
    select "table", old_row, new_row from tables, belay.own_filled_images("table")
    union all
    -- Those from before a change of schema can no longer be read as rows of their table.
    select table_oid, old_row || omitted::text, new_row || omitted::text from belay.images()
    where omitted is not null and step < belay.note('first_open_step')::integer
  ),
  versions as (
    select table_oid, side.row collate "C" as row, sum(side.removed) as removed, sum(side.added) as added
    from images i,
      lateral (select (i.old_row is distinct from i.new_row)::integer) d (differs),
      lateral (values (i.old_row, differs, 0), (i.new_row, 0, differs)) side (row, removed, added)
    where side.row is not null
    group by 1, 2
  ),
  parts (digest) as (
    select sha256(convert_to(concat_ws(' ', t.name, removed - added, v.row), 'UTF8'))
    from versions v
    join tables t on t."table" = v.table_oid
    where removed > added or added = 0
    union all
    select sha256(convert_to(concat_ws(' ', s.name, r.cells), 'UTF8'))
    from jsonb_to_recordset(saved) s (step integer, "table" oid, name text)
    join belay.saved_row r
      on r.tx = belay.this_transaction() and r.step = s.step and r.table_oid = s."table" and r.phase = 'before'
  )
  -- In buckets, so that no one value grows with the number of rows past what Postgres allows.
  select encode(sha256(coalesce(string_agg(digest, '' order by digest), '')), 'hex')
  from (select sha256(string_agg(digest, '' order by digest)) from parts group by get_byte(digest, 0)) buckets (digest)
$$;

-- request: key; saved, the tables whose values were saved in each step; sampleRows, how many to show of each table.
create or replace function belay.before_state(request jsonb)
returns jsonb
language plpgsql security definer set jit = off as $$
declare
  changes jsonb := '[]';
  most integer := (request -> 'sampleRows')::integer;
  largest_shown constant integer := 1000000;
begin
  perform belay.require_gateway(request ->> 'key');
  if pg_current_xact_id_if_assigned() is not null then
    changes := belay.changes((belay.require_session()).lineage);
  end if;
  return jsonb_build_object(
    'changes', changes,
    'digest', belay.before_digest(changes, request -> 'saved'),
    'images', array(
      select jsonb_build_object(
        'name', format('%I.%I', l.schema_name, l.table_name), 'columns', l.columns,
        'key', array(select name from belay.key_columns(i.table_oid)), 'old_row', old_row, 'new_row', new_row, 'omitted', omitted)
      from (
        select *, row_number() over (partition by table_oid, old_row is null, new_row is null order by step) as n
        from belay.images()
        where coalesce(octet_length(old_row), 0) + coalesce(octet_length(new_row), 0) between 1 and largest_shown
      ) i
      join jsonb_to_recordset(changes) c (step integer, "table" oid, layout uuid)
        on c.step = i.step and c."table" = i.table_oid
      cross join lateral (select * from belay.layout where id = c.layout limit 1) l
      where n <= most
      order by i.step, l.table_name, n),
    'values', array(
      select jsonb_build_object('name', s.name, 'columns', s.columns, 'cells', r.cells)
      from jsonb_to_recordset(request -> 'saved') s (step integer, "table" oid, name text, columns jsonb),
        lateral (
          select cells from belay.saved_row
          where tx = belay.this_transaction() and step = s.step and table_oid = s."table" and phase = 'before'
            and octet_length(cells::text) <= largest_shown
          limit most) r));
end
$$;
