delete from belay.gateway where key_digest = sha256($1::text::bytea)
