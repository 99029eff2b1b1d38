-- $1: the rules. A table that the policy calls a log may be written by the application itself.
update belay_source
set stays = case when $1::jsonb #>> array[relation::text, 'log'] = 'policy' then '{n,s}' else '{n}' end::"char"[]
where $1::jsonb -> relation::text ? 'log'
