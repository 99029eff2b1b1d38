-- Leaves belay.select_rows only the rows as they were before and after the damage.
with others as (delete from belay_step where ord not in (select ord from belay_source join belay_event using (tx) where role = 'damage'))
insert into belay_plan (id, relation) select distinct id, relation from belay_damage
