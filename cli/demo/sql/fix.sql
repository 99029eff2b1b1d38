update products set price = 179 where id = 1
