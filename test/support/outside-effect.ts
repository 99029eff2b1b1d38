/**
 * Defines `move(sequence, value)`, an effect that no rollback takes back and that a test can see. It reaches setval through
 * an operator, where Belay cannot put a stand-in.
 */
export const MOVE_FUNCTION = `
  create operator ## (function = setval, leftarg = regclass, rightarg = bigint);
  create function move(regclass, bigint) returns bigint return $1 ## $2;`;
