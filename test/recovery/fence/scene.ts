import { cpSync, rmSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { enrol } from "../../../authority/approvers.ts";
import { createKey } from "../../../authority/signer.ts";
import { newId } from "../../../base/ids.ts";
import type { Keeper } from "../../../capture/keeper.ts";
import { openLedger } from "../../../ledger/ledger.ts";
import type { Action } from "../../../ledger/actions/records.ts";
import { unpack } from "../../../recovery/backup/archive.ts";
import { backUp, homeKeepers } from "../../../recovery/backup/backup.ts";
import { restore } from "../../../recovery/backup/restore.ts";
import { type Choices, planReconciliation } from "../../../recovery/fence/plan.ts";
import { reconcile, signPlan } from "../../../recovery/fence/reconcile.ts";
import { statusOf, survey } from "../../../recovery/fence/survey.ts";
import { heed } from "../../../recovery/fence/watch.ts";
import { scratchFolder } from "../../support/folder.ts";

export const choosing = (given: Partial<Choices> = {}): Choices => ({
  outcomes: [],
  defer: [],
  quarantine: [],
  rebuild: [],
  ...given,
});

export const anAction = (run: string, given: Partial<Action> = {}): Action => ({
  id: newId("act"),
  run,
  entry: "s3",
  at: new Date().toISOString(),
  status: "committed",
  verdict: "allow",
  band: "automatic",
  score: 95,
  reasons: [],
  grounds: [],
  rules: [],
  statements: ["a customer's secret"],
  effects: [],
  hazards: [],
  proof: null,
  images: "kept",
  approval: null,
  ...given,
});

/** A home with one approver and one run, marked in `outside`. */
export async function startHome(outside: Keeper[] = [], ledgerUrl?: string) {
  const folder = scratchFolder();
  const [home, file] = [join(folder, "home"), join(folder, "backup")];
  const ledger = await openLedger(home, ledgerUrl);
  const signer = createKey(join(folder, "key"));
  await enrol(ledger, signer, signer.publicKey, "ada");
  const s = {
    folder,
    home,
    file,
    ledger,
    signer,
    run: (await ledger.startRun()).run.id,
    keepers: [...outside, ...homeKeepers(home)],
    look: () => heed(s.ledger, s.keepers, "mark"),
    status: async () => statusOf(s.ledger, await survey(s.ledger, s.keepers, "read")),
    plan: (choices = {}) => planReconciliation(s, choosing(choices)),
    reconcile: async (choices = {}, by = signer) =>
      reconcile(s, choosing(choices), await signPlan(by, await s.plan(choices))),
    backUp: () => backUp(s.ledger, home, file),
    async whileClosed<T>(work: () => T) {
      await s.ledger.close();
      try {
        return await work();
      } finally {
        s.ledger = await openLedger(home, ledgerUrl);
      }
    },
    restore: (from = file) =>
      s.whileClosed(async () => {
        await using archive = await unpack(from, home);
        return await restore(archive, home, ledgerUrl);
      }),
    /** Copies the whole home, and gives the way to put that back. */
    async copyHome() {
      await s.whileClosed(() => cpSync(home, `${home}-copy`, { recursive: true }));
      return () =>
        s.whileClosed(() => {
          rmSync(home, { recursive: true });
          cpSync(`${home}-copy`, home, { recursive: true });
        });
    },
  };
  onTestFinished(() => s.ledger.close());
  await s.look();
  return s;
}
