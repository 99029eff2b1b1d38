-- Images that are half erased are overdue.
select case when exists (select from belay.erasure) then to_timestamp(0) else min(expires_at) end as at
from belay.action
where images = 'kept' or images = 'none' and expires_at is not null
