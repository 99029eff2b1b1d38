-- Compiled proofs are only a cache, so they start again.
drop table belay.compiled_proof;
do $$
declare
  routine regprocedure;
begin
  for routine in
    select oid from pg_proc
    where pronamespace = 'belay'::regnamespace
      and (proname ~ '^compiled_' or proname in (
        'compile_proof', 'prove_compiled', 'run_compiled', 'drill_compiled', 'replay_sql', 'catalogs_moved',
        'types_cast_doubt', 'record'))
  loop
    execute format('drop function %s', routine);
  end loop;
end
$$;

-- One row for each combination of writes that often makes up a transaction. Any row may be lost.
create table belay.compiled_proof (
  slot        integer     primary key, -- its routine is belay.compiled_SLOT
  kinds       bigint[]    not null unique, -- belay.kind_of_write(), ascending
  routine     oid         not null,    -- offered only while it is the very row that was written with this one
  offer       jsonb       not null,    -- what a gateway needs to call it, and to read its answer
  compiled_at timestamptz not null default now()
);

-- Most records are just large enough to be compressed, which takes the default method several times as long.
do $$
begin
  alter table belay.action alter changes set compression lz4, alter record set compression lz4;
exception when feature_not_supported then
  null;
end
$$;
