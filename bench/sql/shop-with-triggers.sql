create table product (id integer primary key, name text, price numeric, stock integer, updated_at timestamptz default now());
create table audit (id bigserial primary key, at timestamptz default now(), product integer, old_price numeric, new_price numeric);

create function touch() returns trigger language plpgsql as $$
begin
  new.updated_at := now();
  return new;
end
$$;
create trigger touch before update on product for each row execute function touch();

create function log_price() returns trigger language plpgsql as $$
begin
  insert into audit (product, old_price, new_price) values (new.id, old.price, new.price);
  return null;
end
$$;
create trigger log_price after update on product for each row execute function log_price();
