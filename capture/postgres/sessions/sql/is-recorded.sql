select exists (select from belay.action where tx = $1) as recorded
