update :schema.note set body = 'changed by an agent' where id = 1
