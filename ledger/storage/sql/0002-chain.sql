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

-- Erased with the statements, after which their digest no longer confirms a guess at them.
alter table action add column salt text;
