-- When its images and statements are due to be erased. It is fixed as they are saved, so no later setting shortens it.
alter table action add column expires_at text;

drop index action_with_statements;
create index action_with_statements on action (expires_at) where statements is not null;
create index action_erased on action (run, status) where images in ('expired', 'forgotten');

-- The actions of which the monitor last found an image missing or damaged.
alter table action add column is_damaged integer;
create index action_damaged on action (run) where is_damaged is not null;
