-- Putting sequences back. Stored inverses call these by name.

-- RESTART gives the sequence a new file, so the setval that follows is rolled back with the transaction.
create or replace function belay.set_sequence(sequence regclass, limits text)
returns void
language plpgsql as $$
declare
  reached bigint;
  called boolean;
begin
  execute format('select last_value, is_called from %s', sequence) into reached, called;
  execute format('alter sequence %s %s restart', sequence, limits);
  perform setval(sequence, reached, called) from pg_sequence where seqrelid = sequence and reached between seqmin and seqmax;
end
$$;

-- Once it has been used from where the statement left it, it is only moved forward: no value is given out twice.
create or replace function belay.wind_sequence(sequence regclass, wanted bigint, called boolean, left_at text)
returns void
language plpgsql as $$
declare
  reached text := belay.sequence_position(sequence);
begin
  if left_at is null or reached = left_at or exists (
    select from pg_sequence where seqrelid = sequence and sign(seqincrement) * (wanted::numeric - split_part(reached, ',', 1)::bigint) > 0)
  then
    perform belay.run_own_ddl(format('alter sequence %s restart', sequence));
    perform setval(sequence, wanted, called);
  end if;
end
$$;
