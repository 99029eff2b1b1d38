-- The cheapest capture that could be undone: no pinned settings, no seal, no witness and no record.
create table image (tx xid8, table_oid oid, old_row text, new_row text);
create index on image (tx);

create function save_image()
returns trigger
language plpgsql as $$
begin
  insert into image values (pg_current_xact_id(), tg_relid, old::text, new::text);
  return null;
end
$$;

create trigger save after update on pgbench_accounts for each row execute function save_image();
create trigger save after update on pgbench_tellers for each row execute function save_image();
create trigger save after update on pgbench_branches for each row execute function save_image();
create trigger save after insert on pgbench_history for each row execute function save_image();
