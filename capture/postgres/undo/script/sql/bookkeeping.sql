-- The rows of the workspace's table $1, of those that belay.record_undo reads.
select t::text as row from belay_action t where $1 = 'belay_action'
union all
select t::text from belay_source t where $1 = 'belay_source'
union all
select t::text from belay_settled t where $1 = 'belay_settled'
union all
select t::text from belay_left t where $1 = 'belay_left'
