select belay.loose_columns($1, $2)::text[] as names
