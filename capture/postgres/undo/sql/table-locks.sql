-- $1: the tables, $2: the kinds of move that are made in silence, or null for those that the images suggest, less $3.
-- $4: the tables that have a trigger to disable while others fire.
select * from belay.table_locks($1, coalesce($2, array(
  select unnest(belay.kinds_undoing(jsonb_agg(jsonb_build_object(
    'table', relation::bigint, 'inserted', case when stays = '{}' then inserted end, 'updated', updated, 'deleted', total - inserted - updated))))
  from belay_source where relation = any ($1)
  except select unnest($3::bigint[]))), $4)
