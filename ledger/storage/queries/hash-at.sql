select seq, hash from entry where seq = ?
