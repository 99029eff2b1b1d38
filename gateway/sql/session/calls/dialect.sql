-- The server reports a changed setting only at the end of a batch.
select belay.pack(pg_catalog.jsonb_build_object(
  'clientEncoding', pg_catalog.current_setting('client_encoding'),
  'serverEncoding', pg_catalog.current_setting('server_encoding'),
  'standardConformingStrings', pg_catalog.current_setting('standard_conforming_strings')::boolean))
