-- Keeps sequences ahead of the keys that their tables hold, so that the application's next insert finds its key free.

-- The whole-number columns of a table that take their values straight from a sequence.
create or replace function belay.sequence_columns(relation oid)
returns table (name name, sequence regclass)
language sql stable as $$
  select a.attname, d.refobjid::regclass
  from belay.columns(relation) a
  join pg_attrdef f on f.adrelid = a.attrelid and f.adnum = a.attnum and pg_get_expr(f.adbin, f.adrelid) ~ '^nextval\([^()]*\)$'
  join pg_depend d on d.classid = 'pg_attrdef'::regclass and d.objid = f.oid and d.refclassid = 'pg_class'::regclass
  join pg_sequence on seqrelid = d.refobjid
  where a.atttypid in ('int2'::regtype, 'int4'::regtype, 'int8'::regtype, 'numeric'::regtype)
  union
  -- A partition's identity is its parent's.
  select a.attname, d.objid::regclass
  from (select relation union select belay.ancestors(relation)) family (oid)
  join pg_depend d on d.refclassid = 'pg_class'::regclass and d.refobjid = family.oid and d.deptype = 'i'
  join pg_sequence on seqrelid = d.objid and d.classid = 'pg_class'::regclass
  join pg_attribute a on a.attrelid = family.oid and a.attnum = d.refobjsubid
$$;

-- `only_ours` moves a sequence only if a row of this transaction is ahead of it. A key that would use up half of the values
-- that are left is taken for a marker, such as 2147483647, which the sequence never gave out.
create or replace function belay.advance_sequences(relations oid[], only_ours boolean)
returns void
language plpgsql as $$
declare
  fed record;
  next_value numeric;
  furthest bigint;
begin
  for fed in
    select relation::regclass, c.name, c.sequence, seqincrement as step, pg_has_role(relowner, 'usage') as owned,
      case when seqincrement > 0 then seqmax else seqmin end as last
    from unnest(relations) relation, belay.sequence_columns(relation) c
    join pg_sequence on seqrelid = c.sequence and not seqcycle
    join pg_class on oid = c.sequence
    where has_table_privilege(c.sequence, 'select') and has_table_privilege(c.sequence, 'update')
  loop
    -- The second time round it holds the lock, without which the application could pass the key and be wound back.
    for pass in 1..2 loop
      execute format('select last_value::numeric + case when is_called then $1 else 0 end from %s', fed.sequence)
      into next_value using fed.step;
      execute belay.with_rights_sql(belay.with_descendants(fed.relation), format(
        'select %s(%I)::bigint from %s where %2$I between symmetric %4$L::bigint and %5$L::bigint and (not %6$L or age(xmin) <= 0)',
        case when fed.step > 0 then 'max' else 'min' end, fed.name, fed.relation,
        next_value - fed.step, div(next_value + fed.last, 2), only_ours and pass = 1), 'furthest bigint')
      into furthest;
      exit when furthest is null or sign(furthest - next_value) = -sign(fed.step::numeric);
      if pass = 2 then
        perform setval(fed.sequence, furthest);
      elsif fed.owned then
        perform belay.pin(fed.sequence);
      end if;
    end loop;
  end loop;
end
$$;

-- For the rows that this transaction has brought back.
create or replace function belay.advance_own_sequences()
returns void
language sql as $$
  select belay.advance_sequences(array(
    select distinct table_oid from belay.image where tx = belay.this_transaction() and new_row is not null), true)
$$;

-- The tables whose keys come from the sequence that the agent's search path finds under this name.
create or replace function belay.tables_fed_by(sequence oid)
returns jsonb
language sql stable set search_path = pg_catalog, pg_temp as $$
  select coalesce(jsonb_agg(jsonb_build_object('oid', c.oid::bigint, 'schema', nspname, 'name', relname)), '[]')
  from pg_class c
  join pg_namespace n on n.oid = relnamespace
  where c.oid in (
    select refobjid from pg_depend where classid = 'pg_class'::regclass and objid = sequence and refclassid = 'pg_class'::regclass
    union
    select adrelid from pg_depend join pg_attrdef f on f.oid = objid where classid = 'pg_attrdef'::regclass and refobjid = sequence)
$$;
