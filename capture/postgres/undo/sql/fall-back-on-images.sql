-- Under overwrite, a merge that would fail a check gives way to the image itself.
update belay_plan
set new_row = origin, kind = null, reason = null
where kind = 'check-fails' and new_row is distinct from origin
