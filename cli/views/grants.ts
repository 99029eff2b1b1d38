import { printable } from "../../base/text.ts";
import type { Grant } from "../../ledger/approvals/grants.ts";
import { table } from "../output.ts";
import { formatTime } from "../time.ts";

export const grantTable = (grants: (Grant & { used: number })[]): string[] =>
  table(
    ["GRANT", "NAME", "HOLDER", "SCOPE", "USES PER RUN", "USED", "UNTIL"],
    grants.map(({ id, name, run, role, scope, uses, used, expiresAt }) =>
      [id, name, run ?? `role ${role}`, scope?.join(" ") ?? "any", String(uses ?? "any"), String(used)]
        .concat(formatTime(expiresAt))
        .map(printable),
    ),
  );
