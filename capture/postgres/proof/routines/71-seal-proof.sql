-- Proving a commit that a procedure or a DO block makes by itself. The gateway cannot get in front of it, so the seal runs
-- the proof, and lets through only what leaves nothing to judge.

-- Why the transaction may not commit, or null.
create or replace function belay.objection_at_seal(report jsonb, max_bytes numeric)
returns text
language plpgsql as $$
declare
  catalogs constant text[] := array(select jsonb_object_keys(report -> 'catalogs'));
begin
  return coalesce(
    case when report -> 'tampered' = 'true' then 'it changed schema belay, which no run may do' end,
    report #>> '{missed,0}', report #>> '{outside,0}', report #>> '{missingPrivileges,0}', report ->> 'drillFailure',
    case
      when report -> 'unvetted' <> '[]' then 'its undo would fire a trigger function that has not been read'
      when exists (
        select from jsonb_to_recordset(report -> 'changes') c (truncated bigint, layout uuid) where truncated is not null or layout is null)
      then 'it emptied or dropped a table'
      when report ? 'schemaChanges' or belay.note('first_open_step') is not null
        or catalogs <> '{}' and belay.lasting(belay.own_among(belay.within_reach(catalogs, false), catalogs)) <> '{}'
      then 'it changed the schema or refreshed a view'
      when (select sum(bytes) from jsonb_to_recordset(report -> 'changes') c (bytes bigint)) > max_bytes
      then format('its images take more than BELAY_MAX_IMAGE_BYTES (%s)', max_bytes)
      when report -> 'drilled' = 'false' then 'its undo could not be run'
    end);
end
$$;

-- request: what belay.prove_transaction takes, and the statement's `record`. The drain completes that from `sealProof`.
create or replace function belay.prove_at_seal(run text, request jsonb)
returns void
language plpgsql as $$
declare
  report constant jsonb := belay.prove_transaction(request);
  objection constant text := belay.objection_at_seal(report, (request -> 'maxBytes')::numeric);
begin
  if objection is not null then
    perform belay.refuse(
      'a transaction that the statement began did not commit, because its undo cannot be proved: ' || objection,
      'What the statement had committed before that stands, and can be undone. Send the rest as plain statements.');
  end if;
  perform belay.save_action(run, report -> 'changes', (request -> 'record') || jsonb_build_object(
    'outrun', true, 'sealProof', jsonb_build_object('onCopy', report -> 'onCopy', 'maxImageBytes', request -> 'maxBytes')), null);
end
$$;
