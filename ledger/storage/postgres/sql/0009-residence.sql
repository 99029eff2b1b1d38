-- On a shared ledger, the home that has the images of an action or a manifest, where no other can reach them.
create table residence (
  subject text primary key,
  home    text not null,
  place   text not null -- its folder and machine, for a person
);
