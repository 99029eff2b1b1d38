-- What a run has asked a person to grant. It carries no authority, and lapses after an hour.
create table grant_request (
  run     text not null references run,
  name    text not null,
  scope   text not null, -- JSON
  uses    integer not null,
  minutes integer not null,
  reason  text not null,
  at      text not null,
  primary key (run, name)
) strict;
