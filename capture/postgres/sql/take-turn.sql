-- One undo, redo or erasure at a time, whichever process runs it.
select from belay.installation for update
