drop schema :schema cascade
