-- Otherwise the agent's own code could read the next call's parameter, and the key in it, from its error context.
select pg_catalog.set_config('log_parameter_max_length_on_error', '0', true)
