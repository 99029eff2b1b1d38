-- Gives a row if `list-sources.sql` would, for the steps after ($1, $2) and before ($3, $4).
select from belay_action, jsonb_to_recordset(changes) c (step integer)
where ($1::bigint is null or (at, tx, step) > ((select at from belay_action where tx = $1), $1, $2::integer))
  and ($3::bigint is null or (at, tx, step) < ((select at from belay_action where tx = $3), $3, $4::integer))
limit 1
