select name, to_regclass(name)::oid as oid from unnest($1::text[]) name
