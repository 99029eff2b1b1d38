-- The words of an action's statements, effects and verdict, split as SQLite's index splits them. Postgres rejects
-- some escapes in JSON, such as that of NUL. A word that is too long for an index entry is cut.
create function action_words(statements text, detail text) returns text[]
language sql immutable
return array(
  select distinct left(word, 64)
  from cast(regexp_replace(detail, '\\[\\u]', ' ', 'g') as jsonb) record, regexp_split_to_table(
    lower((
      regexp_replace(coalesce(statements, ''), '\\[\\nrt]', ' ', 'g')
        || ' ' || coalesce(record ->> 'effects', '') || coalesce(' verdict' || (record ->> 'verdict'), '')
    ) collate "C"),
    '[\x01-/:-`{-\x7f]+'
  ) word
  where word <> ''
);

create index action_search on action using gin (action_words(statements, detail));

-- Finds a run's objects, files and tool calls without reading its transactions.
create index action_outside_database on action (run, status, resource, row_count) where resource <> 'postgres';
