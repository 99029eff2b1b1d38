delete from belay_damage where id in (select id from belay_plan where kind = 'unselected')
