do $arming$
-- Arms each table in a transaction of its own, and never queues for a lock behind a long transaction.
declare
  holders constant text := $holders${holders}$holders$;
  -- Sent in one query with the rest of the script, this block cannot commit. It then waits for nothing.
  alone constant boolean := current_query() ~* '^\s*do\M';
  relation regclass;
  holder record;
  earlier text[];
  long text[] := '{}';
begin
  <<tables>>
  for relation in select oid from belay.user_tables() where pg_has_role(relowner, 'usage') order by oid loop
    if alone then
      commit;
    end if;
    execute format('select array(select transaction from (%s) h)', holders) into earlier using array[relation::oid], false;
    if alone and earlier <> '{}' and not earlier && long then
      perform pg_sleep({short_seconds});
    end if;
    perform pg_stat_clear_snapshot();
    for holder in execute holders using array[relation::oid], false loop
      continue when holder.transaction <> all (earlier);
      long := long || holder.transaction;
      raise warning '% is not armed yet: the transaction of pid % (application "%", age %) is using it',
        relation, holder.pid, holder.application, coalesce(round(holder.seconds) || ' s', 'not visible')
        using hint = 'Run "belay install" when it has ended. A running gateway also tries again.';
      continue tables;
    end loop;
    begin
      perform set_config('lock_timeout', case when alone then '{short_seconds}s' else '1ms' end, true);
      perform belay.arm(relation);
    exception when others then
      raise warning '% cannot be armed: %', relation, sqlerrm;
    end;
  end loop;
end
$arming$;
