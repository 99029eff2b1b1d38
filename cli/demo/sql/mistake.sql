update products set price = price / 100 where price > 50
