-- An update's image has null in place of each large value that did not change. `omitted` has the digest of each, at its
-- place in the row, and `omitted_bytes` their length.
alter table belay.image add omitted text[], add omitted_bytes integer;
alter table belay.image alter omitted set statistics 0;
