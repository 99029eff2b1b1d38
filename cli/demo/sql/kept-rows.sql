-- What the undo must leave as it is.
select 'customers' || customers::text as row from customers
union all select 'products' || (id, name, stock, case when id = 1 then price end)::text from products
union all select 'orders' || orders::text from orders
union all select 'order_items' || order_items::text from order_items
union all select 'price_history' || price_history::text from price_history
