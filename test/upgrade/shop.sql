-- The shop before the runs. The run "agent" changes rows of these tables.
create type plan as enum ('free', 'paid');
create table customer (
  id int primary key, name text not null, plan plan not null default 'free',
  updated_at timestamptz not null default '2020-01-01 00:00+00');
create table purchase (id int primary key, customer int not null references customer on delete cascade, total numeric(8, 2));
create table note (id int primary key, body json, score float8, tags text[]);
create table payment (id int primary key, amount int);

insert into customer (id, name, plan) values (1, 'Amara', 'paid'), (2, 'Bruno', 'free'), (3, 'Chloé', 'free');
insert into purchase values (1, 1, 19.99), (2, 1, 5.25), (3, 2, 120.50);
insert into note values (1, '{"b": 1,  "a": 2}', 0.1, '{x,"y z"}'), (2, null, 'NaN', '{}');
insert into payment values (1, 100), (2, 250);

-- The run "migration" changes the schema of these.
create table coupon (code text primary key, percent int check (percent < 100));
create table supplier (id int primary key, fax text, name text);
create table price (id int primary key, amount numeric(8, 2));
create table visit (id serial, page text);

insert into coupon values ('SPRING', 10), ('STAFF', 30);
insert into supplier values (1, '555 0101', 'Mill'), (2, null, 'Farm'), (3, '', 'Dairy');
insert into price values (1, 19.99), (2, 5.25);
insert into visit (page) values ('/'), ('/'), (null);
