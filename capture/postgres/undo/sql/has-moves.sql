select exists (select from belay_original where relation = $1 and not stays) as found
