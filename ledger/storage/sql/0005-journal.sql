-- Actions on resources that have no transactions. Each is written here before it is sent.
create table journal_action (
  position    integer primary key autoincrement,
  action      text not null unique references action (id),
  kind        text not null, -- the driver that can tell how it ended
  intent      text, -- JSON; null once the outcome is known
  lease_until text -- the sender renews it while it waits; null once the outcome is known
) strict;

create index journal_unsettled on journal_action (lease_until) where lease_until is not null;

create table journal_change (
  id           integer primary key,
  action       text not null references journal_action (action),
  kind         text not null,
  target       text not null,
  state_before text not null, -- JSON
  state_after  text, -- JSON; null until the outcome is known
  progress     text not null -- applied, reverted, skipped, or moving while an undo or redo is at it
) strict;

create index journal_change_by_action on journal_change (action);
create index journal_change_by_target on journal_change (kind, target);

-- A restored object has a new version and time, yet earlier changes have to recognise it.
create table journal_alias (
  kind       text not null,
  target     text not null,
  identity   text not null,
  stands_for text not null,
  primary key (kind, target, identity)
) strict;

create table lease (
  name   text primary key,
  holder text not null,
  until  text not null
) strict;
