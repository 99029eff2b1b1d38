-- Where the old row is to be restored, a merge that would fail a check gives way to the image itself.
update belay_plan
set new_row = origin, kind = null, reason = null
where kind = 'check-fails' and choice = 'restore' and new_row is distinct from origin
