-- Makes an undo's planned moves, for `belay undo` and for its printed script alike. Returns what belay.revert does.
-- `muted` are the triggers that stay off while others on their table fire, each with a `disable` and an `enable` statement.
create or replace function belay.restore_moves(relations oid[], moves text, rules jsonb, policy jsonb, muted jsonb)
returns jsonb
language plpgsql as $$
declare
  reverted jsonb;
  broken text;
begin
  select coalesce(jsonb_object_agg(key, case when key::oid = any (relations) then value else value || '{"fires": []}' end), '{}')
  into rules
  from jsonb_each(rules);

  perform belay.alter_tables(belay.texts(jsonb_path_query_array(muted, '$[*].disable')));
  reverted := belay.revert(relations, moves, rules, policy, 'undo');
  perform belay.alter_tables(belay.texts(jsonb_path_query_array(muted, '$[*].enable')));
  perform belay.note_rules(reverted -> 'rules');

  if 'replica' in (reverted ->> 'way', reverted ->> 'earlyWay') then
    select reason into broken from belay.broken_references(relations, moves, hold => true) limit 1;
    if found then
      raise sqlstate 'P0B01' using message = 'a row would be left dangling: ' || broken;
    end if;
  end if;
  return reverted;
end
$$;
