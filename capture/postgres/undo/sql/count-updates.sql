select coalesce(sum(updated), 0)::float8 as updates from belay_source where relation = any ($1)
