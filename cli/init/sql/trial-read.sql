select body from :schema.note
