-- What BELAY_NOTIFY_URL has not taken yet.
create table notification (
  id       text primary key,
  at       text not null,
  body     text not null, -- JSON, as it is posted
  attempts integer not null,
  due_at   text not null -- moved ahead by whoever is sending it, so that no one else does meanwhile
);
