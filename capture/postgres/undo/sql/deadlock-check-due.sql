-- Whether a backend that waits for a lock is about to look for a deadlock, which it does only once.
select exists (
  select from pg_locks
  where waitstart + current_setting('deadlock_timeout')::interval - clock_timestamp() between '-50 ms' and '200 ms'
) as due
