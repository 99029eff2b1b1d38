-- The low half of an action's number is its transaction's id, which it keeps locked until it has ended.
select from pg_locks where locktype = 'transactionid' and transactionid::text = ($1::bigint & 4294967295)::text
