-- The ledger as the first release made it. Each later migration has a higher number.

-- Times are ISO 8601 in UTC with milliseconds, so they sort as text.
create table run (
  id             text primary key,
  name           text,
  parent         text, -- no foreign key: a rebuilt ledger never learns of a parent that wrote nothing
  created_at     text not null,
  verifier       text, -- SCRAM; null for a run without credentials of its own
  is_default     integer unique, -- 1 for the run that the backend's own login joins, else null
  stopped_at     text,
  revoked_at     text,
  monitor_state  text,
  committed_rows integer not null default 0,
  role           text -- a name that grants can be made out to, in place of one run
) strict;

create index run_by_parent on run (parent);
create index run_interrupted on run (stopped_at) where stopped_at is not null;

create table action (
  position   integer primary key, -- orders the actions of one millisecond
  id         text not null unique,
  run        text not null references run,
  at         text not null,
  status     text not null,
  score      integer not null,
  row_count  integer not null,
  images     text not null,
  statements text, -- JSON; null once erased
  detail     text not null, -- JSON: the rest of the record
  salt       text -- erased with the statements, after which their digest no longer confirms a guess at them
) strict;

create index action_by_run on action (run, at);
create index action_by_time on action (at);
create index action_tally on action (run, status, score);
create index action_with_statements on action (at) where statements is not null;

-- A rule may ask for a run's total before each commit, so the total is kept and never summed.
create trigger count_new_rows after insert on action
when new.status = 'committed'
begin
  update run set committed_rows = committed_rows + new.row_count where id = new.run;
end;

create trigger recount_rows after update of status, row_count on action
begin
  update run
  set committed_rows = committed_rows
    + iif(new.status = 'committed', new.row_count, 0)
    - iif(old.status = 'committed', old.row_count, 0)
  where id = new.run;
end;

-- Its status is pending (signed or not), spent, denied, or void once its request has met another state.
create table approval (
  id           text primary key,
  run          text not null references run,
  digest       text not null,
  action       text not null references action (id),
  status       text not null,
  requested_at text not null,
  request      text not null default '', -- a digest of what the agent sent
  needed       integer not null default 1, -- for display: the gateway asks the policy
  preview      text, -- JSON: statements, parameters and sample rows; null once erased
  closed_at    text
) strict;

create unique index approval_pending on approval (run, digest) where status = 'pending';
create index approval_by_request on approval (run, request);
create index approval_by_action on approval (action);

-- How far each resource's own records have been copied here.
create table cursor (
  resource text primary key,
  position text not null
) strict;

-- Each hash covers the entry's other columns and the hash of the entry before it.
create table entry (
  seq      integer primary key,
  version  integer not null, -- of the hash's recipe
  at       text not null,
  kind     text not null,
  run      text,
  subject  text not null,
  evidence text not null, -- JSON, hashed as it is stored
  previous text not null,
  hash     text not null
) strict;

create index entry_by_subject on entry (subject);

-- These stop accidents. Whoever drops them is found out by the hashes.
create trigger entry_is_never_edited before update on entry
begin
  select raise(abort, 'the ledger is append-only');
end;

create trigger entry_is_never_removed before delete on entry
begin
  select raise(abort, 'the ledger is append-only');
end;

-- Who may sign is worked out from these signed changes each time, so no column says so.
create table key_change (
  position   integer primary key,
  change     text not null, -- add or remove
  public_key text not null,
  name       text not null,
  at         text not null,
  token      text not null
) strict;

-- Sample rows are the user's data, and go when the statements do.
create trigger erase_preview after update of statements on action
when new.statements is null
begin
  update approval set preview = null where action = new.id;
end;

create table signature (
  approval text not null references approval,
  key_id   text not null,
  token    text not null,
  primary key (approval, key_id)
) strict;

-- Has a row while writes are frozen.
create table freeze (
  singleton integer primary key default 1 check (singleton = 1),
  id        text not null,
  at        text not null,
  reason    text
) strict;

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

-- Effects that were prepared together, under one approval.
create table manifest (
  id         text primary key,
  run        text not null references run,
  approval   text not null references approval,
  created_at text not null,
  status     text not null,
  parts      text not null, -- JSON: each effect's kind, action and progress
  detail     text -- JSON: specs, witnesses and reasons; null once erased
) strict;

create index manifest_by_approval on manifest (approval);
create index manifest_by_status on manifest (status);

-- Specs hold the user's data, and go when the statements do. An open manifest needs them to release its images.
create trigger erase_manifest_detail after update of preview on approval
when new.preview is null
begin
  update manifest set detail = null where approval = new.id and status not in ('prepared', 'committing');
end;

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

-- Every recovery machine that has governed an action, by the digest of its JSON.
create table machine (
  digest     text primary key,
  definition text not null
) strict;

-- An action whose answer was lost.
create table machine_operation (
  id        text primary key references action (id),
  run       text not null,
  entry     text not null,
  request   text not null, -- a digest, the same for an identical retry
  signs     text not null, -- JSON
  machine   text references machine, -- null until a controller takes it up
  state     text,
  memory    text not null, -- JSON
  retry     text not null, -- what an identical retry meets: held, applied or free
  contained integer not null,
  opened_at text not null,
  due_at    text, -- null while only a person can move it on
  closed_at text
) strict;

create index machine_operation_by_end on machine_operation (closed_at);
create index machine_operation_due on machine_operation (due_at) where due_at is not null;

create table machine_step (
  position  integer primary key autoincrement,
  operation text not null references machine_operation,
  id        text not null,
  at        text not null,
  detail    text not null, -- JSON
  unique (operation, id)
) strict;

-- On a shared ledger, the home that has the images of an action or a manifest, where no other can reach them.
create table residence (
  subject text primary key,
  home    text not null,
  place   text not null -- its folder and machine, for a person
) strict;

-- Who this ledger is, among those that may leave marks in one database or vault. Each reconciliation begins an epoch.
create table installation (
  id    text primary key,
  epoch integer not null
) strict;

-- How far each store is known to have been marked. One whose mark is older has been put back.
create table checkpoint (
  store_id text primary key,
  place    text, -- its address; null for a sample
  seq      integer not null
) strict;

-- What a reconciliation left open: a deferred action, a quarantined store, or an action whose images are lost.
create table fence_exception (
  kind text not null,
  name text not null,
  primary key (kind, name)
) strict;
