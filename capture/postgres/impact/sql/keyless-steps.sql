-- Without a key there is no history, so each image of the table $1 stands for a row of its own.
insert into belay_step (relation, id, ord, before, after, is_last)
select relation, -id, ord, old_row, new_row, true from belay_image where relation = $1
