-- $1: the tables. Unless $2, only for the kinds of move that their images suggest.
select * from belay.table_locks($1, case when $2 then belay.kinds_on($1) else (
  select belay.kinds_undoing(jsonb_agg(jsonb_build_object(
    'table', relation::bigint, 'inserted', inserted, 'updated', updated, 'deleted', total - inserted - updated)))
  from belay_source where relation = any ($1)) end)
