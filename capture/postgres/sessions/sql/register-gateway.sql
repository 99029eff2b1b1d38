insert into belay.gateway (key_digest) values (sha256($1::text::bytea)) on conflict do nothing
