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
