-- Rows that a policy hides raise an error, instead of looking deleted.
set row_security = off;
set work_mem = '64MB';
-- It is fixed once a backend has used a temporary table, as a pooled one may have for the application.
do $$ begin set temp_buffers = '64MB'; exception when invalid_parameter_value then null; end $$;
set cursor_tuple_fraction = 1;

-- So that a killed undo lets go of its locks at once, not when its statement ends. Not every platform has it.
do $$
begin
  set client_connection_check_interval = '200ms';
exception when invalid_parameter_value then
  null;
end
$$
