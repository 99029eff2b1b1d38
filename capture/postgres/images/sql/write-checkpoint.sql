-- Gateways race, so a mark never replaces a later one. One that is damaged has nothing to compare.
-- It is flushed whatever the server's setting: a mark that a crash took would look like a restore.
insert into belay.checkpoint as old
select $1, $2
where case current_setting('synchronous_commit')
  when 'off' then set_config('synchronous_commit', 'local', true) is not null
  else true
end
on conflict (installation) do update set mark = excluded.mark
where ((old.mark -> 'epoch', old.mark -> 'seq') >= (excluded.mark -> 'epoch', excluded.mark -> 'seq')) is not true
