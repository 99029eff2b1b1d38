import type { GrantState } from "../../authority/grants.ts";
import { printable } from "../../base/text.ts";
import type { Grant } from "../../ledger/approvals/grants.ts";
import { table } from "../output.ts";
import { formatTime } from "../time.ts";

export const grantTable = (grants: (Grant & { used: number; state: GrantState })[]): string[] =>
  table(
    ["GRANT", "NAME", "HOLDER", "SCOPE", "USES PER RUN", "USED", "UNTIL", "STATE"],
    grants.map(({ id, name, run, role, scope, uses, used, expiresAt, state }) =>
      [id, name, run ?? `role ${role}`, scope?.join(" ") ?? "any", String(uses ?? "any"), String(used)]
        .concat(formatTime(expiresAt), state)
        .map(printable),
    ),
  );
