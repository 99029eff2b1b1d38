-- $1 is the run. A column stays a delta for the redo if every step that updated its table had it as one, and no
-- row can have been deleted and inserted again, which the undo turns into an update.
with delta as (
  select relation, name
  from belay_source s, unnest(deltas) name
  where updated > 0
  group by relation, name
  having count(*) = (select count(*) from belay_source where relation = s.relation and updated > 0)
    and (select sum(inserted) = 0 or sum(inserted + updated) = sum(total) from belay_source where relation = s.relation)
),
reversal as (
  select belay.save_action(
    $1,
    (select coalesce(jsonb_agg(change || jsonb_build_object(
              'deltas', array(select name from delta where relation = (change ->> 'table')::oid))), '[]')
     from jsonb_array_elements(belay.changes(belay.lineage())) change),
    null,
    array(select tx from belay_action)) as tx
)
select tx from reversal
