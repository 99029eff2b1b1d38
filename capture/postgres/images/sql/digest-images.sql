-- A sum does not depend on the order of the rows, and needs no memory for them.
select concat_ws('/', count(*), sum(('x' || left(encode(sha256(convert_to(
  row(tx, step, cause, old_row, new_row)::text, 'utf8')), 'hex'), 15))::bit(60)::bigint)) as digest
from belay.image
