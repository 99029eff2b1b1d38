with others as (delete from belay_action where tx not in (select unnest($1::bigint[])))
select count(*)::integer as actions from belay_action where tx in (select unnest($1::bigint[]))
