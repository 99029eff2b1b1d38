-- The value of belay.capture on that backend. One that is left over from another session does not match.
alter table belay.session add token text not null default gen_random_uuid()::text;

-- A row here queues the deferred trigger that deletes it, so a transaction only ever sees its own.
delete from belay.seal;
alter table belay.seal drop token;

-- What Belay remembers about an open transaction. Not in settings, since any role can change those with set_config.
create unlogged table belay.note (
  tx    bigint not null,
  name  text   not null,
  value text,
  primary key (tx, name)
);
alter table belay.note alter value set storage external;

drop function if exists belay.is_held(), belay.note_current_layouts(), belay.witness(jsonb);
