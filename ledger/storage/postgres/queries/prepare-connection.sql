set search_path = belay_ledger;
set client_encoding = 'UTF8';
set lock_timeout = '15s';
-- A gateway that hangs must not keep the others from writing.
set idle_in_transaction_session_timeout = '10s';
-- An intent or a spent approval has to outlive a power cut.
select set_config('synchronous_commit', 'on', false) where current_setting('synchronous_commit') = 'off'
