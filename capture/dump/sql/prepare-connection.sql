-- Whatever the role's or the database's own defaults are, values print the same and no row is hidden.
set role none;
set search_path = pg_catalog, pg_temp;
set client_encoding = 'UTF8';
set default_transaction_read_only = off;
set default_transaction_isolation = 'read committed';
set lock_timeout = '30s';
set row_security = off;
set jit = off;
set extra_float_digits = 3;
set DateStyle = 'ISO, MDY';
set IntervalStyle = postgres;
set TimeZone = 'UTC';
set bytea_output = hex;
set lc_monetary = 'C';
set quote_all_identifiers = off;
set standard_conforming_strings = on;
