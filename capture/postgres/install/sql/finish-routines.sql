-- Runs after the routine files, in the same transaction.
delete from belay.compiled_proof;

do $$
declare
  routine record;
  own_table regclass;
begin
  for routine in select oid::regprocedure as name, proname, prosecdef from pg_proc where pronamespace = 'belay'::regnamespace loop
    continue when not routine.prosecdef;
    if routine.proname <> 'capture_row' then
      execute format('alter function %s %s', routine.name, belay.pinned_settings_sql());
    end if;
    if routine.proname in ('capture_row', 'save_with_care', 'capture_truncate', 'check_seal', 'guard', 'compile_proof') then
      execute format('revoke execute on function %s from public', routine.name);
    else
      -- Whatever the default privileges say, the agent's connection has to call these. Each asks for the key,
      -- but for a compiled proof, which changes nothing and sees only its caller's own writes.
      execute format('grant execute on function %s to public', routine.name);
    end if;
  end loop;

  for routine in select oid::regprocedure as name from pg_proc where pronamespace = 'belay'::regnamespace and not prosecdef loop
    execute format('grant execute on function %s to public', routine.name);
  end loop;

  -- On a table of our own: on a user's, its pending events would make ALTER TABLE fail.
  drop trigger if exists belay_seal on belay.seal;
  create constraint trigger belay_seal after insert on belay.seal
    deferrable initially deferred for each row execute function belay.check_seal();
  alter table belay.seal enable always trigger belay_seal;

  -- Every transaction changes its own seal and notes, and those hold nothing that lasts.
  drop trigger if exists belay_guard on belay.seal;
  for own_table in
    select oid from pg_class where relnamespace = 'belay'::regnamespace and relkind = 'r' and relname not in ('seal', 'note')
  loop
    execute format(
      $sql$create or replace trigger belay_guard before update or delete or truncate on %s for each statement
           when (current_setting('belay.capture', true) is not null) execute function belay.guard()$sql$, own_table);
    execute format('alter table %s enable always trigger belay_guard', own_table);
  end loop;
end
$$;

update belay.installation set catalog_digest = belay.catalog_digest();
