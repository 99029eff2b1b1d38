-- $1: the tables, $2: the source of moves, $3: per table, what the merge has already settled or will fill in.
-- $4: the violations that do not count.
with violations as materialized (
  select * from belay.violations($1, $2, (
    select jsonb_agg(jsonb_build_object('relation', relation::bigint, 'unfilled', unfilled,
      'keyIsFree', keyed and not exists (select from belay_plan p where p.relation = t.relation and rekeyed)))
    from jsonb_to_recordset($3) t (relation oid, keyed boolean, unfilled name[])))
)
update belay_plan p set kind = v.kind, reason = v.reason from violations v where p.id = v.id
  and not $4::jsonb @> jsonb_build_array(jsonb_build_object('relation', p.relation::bigint, 'reason', v.reason))
