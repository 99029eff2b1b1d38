do $preflight$
declare
  publication record;
begin
  for publication in {publications} loop
    continue when current_setting('belay_script.allowed')::jsonb ? publication.name;
    raise exception 'publication % would send Belay''s tables to its subscribers, and one that lacks them stops replicating',
      quote_ident(publication.name)
      using detail = 'To leave them out: ' || publication.mend,
        hint = 'To install all the same, print this script with --allow-publication and its name.';
  end loop;
end
$preflight$;
