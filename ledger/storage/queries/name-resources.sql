-- For the actions in an archive from before version 12. It is the same as that migration.
update action set resource = coalesce(
  (select kind from journal_action where journal_action.action = action.id),
  case
    when detail like '%"entry":"sql"%' then 'postgres'
    when detail like '%"entry":"s3"%' then 's3'
    when detail like '%"entry":"mcp"%' then 'tool'
    when detail like '%"entry":"shell"%' then 'project'
  end
)
where resource is null;
