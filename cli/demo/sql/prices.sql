-- All but the one that is fixed by hand.
select (id, price)::text as row from products where id <> 1 order by id
