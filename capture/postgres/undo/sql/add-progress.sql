with touched as (update belay_action set touched = true where not touched and $1::jsonb -> 'touched' @> to_jsonb(tx)),
settled as (
  insert into belay_settled select * from jsonb_populate_recordset(null::belay_settled, $1 -> 'settled') except table belay_settled)
insert into belay_left (tx) select jsonb_array_elements_text($1 -> 'left')::bigint except select tx from belay_left
