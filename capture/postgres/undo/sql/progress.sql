-- What a dry run has noted of the rows that the undo would take back and leave. `add-progress.sql` puts it back.
select jsonb_build_object(
  'touched', array(select tx from belay_action where touched),
  'settled', array(select s from belay_settled s),
  'left', array(select distinct tx from belay_left))::text as progress
