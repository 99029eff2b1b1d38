-- Set while the backend runs code that commits by itself: what the seal needs to prove and record each of its commits.
alter table belay.session add seal_request jsonb;
alter table belay.session alter seal_request set statistics 0;
