-- Deferred triggers stay deferred, since the transaction goes on.
select belay.pack(belay.prove(belay.unpack($1)))
