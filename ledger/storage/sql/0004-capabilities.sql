-- A name that grants can be made out to, in place of one run.
alter table run add column role text;

-- Only `signed` carries authority. Uses and revocations are entries in the chain, whose subject is the grant's id.
create table standing_grant (
  id         text primary key,
  name       text not null,
  expires_at text not null,
  signed     text not null
) strict;

create index standing_grant_by_name on standing_grant (name, expires_at);

create table token (
  digest     text primary key, -- SHA-256. The token itself is stored nowhere
  grant_id   text not null references standing_grant,
  run        text not null references run,
  context    text not null, -- JSON; emptied when the token is spent or found expired, as it may quote a command
  expires_at text not null,
  spent_at   text
) strict;

create index token_with_context on token (expires_at) where context <> '[]';

-- A privileged command during the pause in which a person can cancel it.
create table countdown (
  id      text primary key,
  run     text not null references run,
  name    text not null,
  ends_at text not null
) strict;
