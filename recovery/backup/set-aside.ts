import { existsSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { ledgerFile, openLedger } from "../../ledger/ledger.ts";

/** Begins the name of the folder in which a restore keeps the ledger that it replaced. */
export const SET_ASIDE = "replaced-";

/** Those ledgers hold statements and tool images too, which must not outlive their expiry or a `forget`. */
export async function eraseSetAside(home: string, scope: { runs: string[] } | { now: Date }): Promise<void> {
  for (const name of await readdir(home)) {
    const folder = join(home, name);
    if (!name.startsWith(SET_ASIDE) || !existsSync(ledgerFile(folder))) continue;
    const ledger = await openLedger(folder);
    try {
      const next = () => ledger.journal.erasable(scope);
      for (let due = await next(); due.length > 0; due = await next())
        await ledger.journal.markErased(due, "runs" in scope ? "forgotten" : "expired");
      if ("runs" in scope) await ledger.machines.erase(scope.runs);
      await ledger.eraseStatements("runs" in scope ? scope : { ...scope, undatedBefore: new Date(0) });
    } finally {
      await ledger.close();
    }
  }
}
