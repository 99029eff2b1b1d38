-- BELAY_RETENTION of the gateway that attached the backend.
alter table belay.session add retention interval;

-- When its images and statements are due to be erased. It is fixed as they are saved, so no later setting shortens it.
alter table belay.action add expires_at timestamptz;

drop index belay.action_to_expire;
create index action_to_expire on belay.action (expires_at)
where images = 'kept' or images = 'none' and expires_at is not null;
