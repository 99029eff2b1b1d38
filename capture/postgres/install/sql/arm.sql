-- Writers queue behind a waiting lock request, so it gives up quickly.
-- With the layout saved now, the table's first writers under SERIALIZABLE need not conflict over saving it.
select set_config('lock_timeout', $2, true), set_config('synchronous_commit', 'off', true), belay.arm($1),
       belay.save_layout($1, belay.lineage())
