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
  committed_rows integer not null default 0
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
  detail     text not null -- JSON: the rest of the record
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

create table approval (
  id           text primary key,
  run          text not null references run,
  digest       text not null,
  action       text not null references action (id),
  status       text not null,
  requested_at text not null
) strict;

create unique index approval_pending on approval (run, digest) where status = 'pending';

-- How far each resource's own records have been copied here.
create table cursor (
  resource text primary key,
  position text not null
) strict;
