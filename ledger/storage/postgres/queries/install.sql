create schema belay_ledger;
revoke all on schema belay_ledger from public;
create table belay_ledger.version (number integer not null);
insert into belay_ledger.version values (0)
