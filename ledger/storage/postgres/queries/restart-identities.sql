do $$
declare
  counted record;
begin
  for counted in
    select table_name, column_name from information_schema.columns where table_schema = 'belay_ledger' and is_identity = 'YES'
  loop
    execute format(
      'select setval(pg_get_serial_sequence(%1$L, %2$L), greatest(max(%2$I) + 1, nextval(pg_get_serial_sequence(%1$L, %2$L))), false) from %1$I',
      counted.table_name, counted.column_name);
  end loop;
end $$
