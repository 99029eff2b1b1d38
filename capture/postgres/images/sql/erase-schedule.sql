-- Gives the images that have no expiry one, $1 milliseconds after they were saved.
update belay.action
set expires_at = at + make_interval(secs => $1::float8 / 1000)
where images = 'kept' and expires_at is null
