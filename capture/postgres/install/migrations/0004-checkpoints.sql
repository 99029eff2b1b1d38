-- Where each ledger stood when it last met this database. If either is put back from a backup, the two disagree.
create table belay.checkpoint (
  installation text primary key,
  mark         jsonb not null
);
