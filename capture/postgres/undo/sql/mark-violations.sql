-- $1: the tables, $2: the source of moves, $3: per table, what the merge has already settled or will fill in.
with violations as materialized (
  select * from belay.broken_references($1, $2)
  union all
  select v.*
  from jsonb_to_recordset($3) t (relation oid, keyed boolean, unfilled name[]),
    lateral (
      select * from belay.taken_values(relation, $2, case
        when keyed and not exists (select from belay_plan p where p.relation = t.relation and rekeyed)
        then belay.key_index(relation) end)
      union all
      select * from belay.failing_checks(relation, $2, unfilled)
    ) v
)
update belay_plan p set kind = v.kind, reason = v.reason from violations v where p.id = v.id
