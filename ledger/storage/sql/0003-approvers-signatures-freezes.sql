-- Who may sign is worked out from these signed changes each time, so no column says so.
create table key_change (
  position   integer primary key,
  change     text not null, -- add or remove
  public_key text not null,
  name       text not null,
  at         text not null,
  token      text not null
) strict;

-- An approval's status is pending (signed or not), spent, denied, or void once its request has met another state.
alter table approval add column request text not null default ''; -- a digest of what the agent sent
alter table approval add column needed integer not null default 1; -- for display: the gateway asks the policy
alter table approval add column preview text; -- JSON: statements, parameters and sample rows; null once erased
alter table approval add column closed_at text;

create index approval_by_request on approval (run, request);
create index approval_by_action on approval (action);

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
