-- The words of an action's statements, effects and verdict. The escapes of JSON would stick to the word behind them.
create view action_text as
select position,
  replace(replace(replace(replace(coalesce(statements, ''), '\\', ' '), '\n', ' '), '\r', ' '), '\t', ' ')
    || ' ' || coalesce(detail ->> 'effects', '') || ' verdict' || coalesce(detail ->> 'verdict', '') as words
from action;

create virtual table action_search using fts5 (words, content = '', columnsize = 0, detail = none, tokenize = ascii);

-- Otherwise the words of an erased statement would stay in the index until it is next merged.
insert into action_search (action_search, rank) values ('secure-delete', 1);

insert into action_search (rowid, words) select position, words from action_text;

create trigger index_new_words after insert on action
begin
  insert into action_search (rowid, words) select position, words from action_text where position = new.position;
end;

create trigger drop_changed_words before update of statements, detail on action
when old.statements is not new.statements or old.detail <> new.detail
begin
  insert into action_search (action_search, rowid, words)
  select 'delete', position, words from action_text where position = old.position;
end;

create trigger index_changed_words after update of statements, detail on action
when old.statements is not new.statements or old.detail <> new.detail
begin
  insert into action_search (rowid, words) select position, words from action_text where position = new.position;
end;

create trigger drop_words before delete on action
begin
  insert into action_search (action_search, rowid, words)
  select 'delete', position, words from action_text where position = old.position;
end;

-- Finds a run's objects, files and tool calls without reading its transactions.
create index action_outside_database on action (run, status, resource, row_count) where resource <> 'postgres';
