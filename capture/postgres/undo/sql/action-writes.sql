-- Latest first, each action with the layouts that it wrote in, by step.
select tx, array(
  select jsonb_build_object('step', step, 'layout', layout) from jsonb_to_recordset(changes) c (step integer, layout uuid)) as writes
from belay_action
order by at desc, tx desc
