-- Unlogged, and in a schema of its own, so that no publication or API picks it up.
create schema :schema;
create unlogged table :schema.note (id int primary key, body text not null);
insert into :schema.note values (1, 'as it was');
grant usage on schema :schema to :agent;
grant select, update on :schema.note to :agent;
