select name as product, price::text, stock::text,
       (select count(*) from price_history where product_id = id)::text as "price changes logged"
from products
where id <= 3
order by id
