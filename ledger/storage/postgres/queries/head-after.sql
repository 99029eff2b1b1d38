select seq, hash, (select hash from entry where seq = $1) as anchored from entry order by seq desc limit 1
