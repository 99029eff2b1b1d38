-- A psql script. It makes the sample shop unless that is already there.
select not exists (select from pg_database where datname = 'shop') as missing \gset
\if :missing

-- Built under another name, so that an interrupted start leaves no half-made shop.
drop database if exists shop_draft;
drop role if exists shop;

-- Agents act as a plain owner. Only Belay itself uses the superuser.
\getenv password PGPASSWORD
create role shop login password :'password';
create database shop_draft owner shop;
\connect shop_draft
set role shop;

create table customers (
  id    integer generated always as identity primary key,
  name  text not null,
  email text not null unique
);

create table products (
  id         integer generated always as identity primary key,
  name       text not null,
  price      numeric(8, 2) not null check (price > 0),
  stock      integer not null check (stock >= 0),
  updated_at timestamptz(0) not null default current_date - 30
);

create table price_history (
  product_id integer not null,
  old_price  numeric(8, 2) not null,
  new_price  numeric(8, 2) not null,
  changed_at timestamptz(0) not null default now()
);

create function touch() returns trigger language plpgsql as $$
begin
  new.updated_at := now();
  return new;
end
$$;
create trigger touch before update on products for each row execute function touch();

create function log_price() returns trigger language plpgsql as $$
begin
  insert into price_history (product_id, old_price, new_price) values (new.id, old.price, new.price);
  return null;
end
$$;
create trigger log_price after update on products for each row when (old.price <> new.price) execute function log_price();

create table orders (
  id          integer generated always as identity primary key,
  customer_id integer not null references customers on delete cascade,
  placed_on   date not null,
  status      text not null check (status in ('paid', 'shipped', 'delivered'))
);
create index on orders (customer_id);

create table order_items (
  order_id   integer not null references orders on delete cascade,
  product_id integer not null references products,
  quantity   integer not null check (quantity > 0),
  paid       numeric(8, 2),
  primary key (order_id, product_id)
);

create procedure buy(customer integer, product text) language sql as $$
  with sold as (update products set stock = stock - 1 where name = product returning id, price),
  placed as (insert into orders (customer_id, placed_on, status) values (customer, current_date, 'paid') returning id)
  insert into order_items select placed.id, sold.id, 1, price from placed, sold
$$;

insert into customers (name, email)
select name, lower(split_part(name, ' ', 1)) || '@example.com'
from unnest(array[
  'Amara Okafor', 'Bruno Keller', 'Chen Wei', 'Dalia Haddad',
  'Emil Novak', 'Farah Malik', 'Greta Lind', 'Hugo Ferreira'
]) as name;

insert into products (name, price, stock)
values ('Rope, 60 m', 189.00, 14),
       ('Harness', 74.50, 31),
       ('Helmet', 62.00, 22),
       ('Locking carabiner', 13.90, 140),
       ('Belay device', 27.00, 45),
       ('Chalk bag', 16.50, 60);

insert into orders (customer_id, placed_on, status)
select 1 + (n - 1) % 8,
       current_date - (24 - n),
       case when n <= 16 then 'delivered' when n <= 21 then 'shipped' else 'paid' end
from generate_series(1, 24) as n;

insert into order_items (order_id, product_id, quantity)
select orders.id, 1 + (orders.id + line) % 6, 1 + (orders.id * line) % 3
from orders, generate_series(1, 1 + orders.id % 3) as line;
update order_items set paid = quantity * price from products where products.id = product_id;

\connect postgres
alter database shop_draft rename to shop;

\endif
