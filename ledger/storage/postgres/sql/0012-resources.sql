-- The resource that it changed, or would have. A column of its own leaves `detail`, and so the chain, as they were.
alter table action add column resource text;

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

update cursor set resource = 's3' where resource = 'vault';
