select convert_to(jsonb_build_object(
  'clientEncoding', current_setting('client_encoding'),
  'serverEncoding', current_setting('server_encoding'),
  'standardConformingStrings', current_setting('standard_conforming_strings')::boolean)::text, 'UTF8')
