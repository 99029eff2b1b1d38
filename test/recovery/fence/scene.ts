import { cpSync, rmSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { enrol } from "../../../authority/approvers.ts";
import { createKey } from "../../../authority/signer.ts";
import { newId } from "../../../base/ids.ts";
import { loadSettings } from "../../../base/settings.ts";
import { openResources } from "../../../capture/registry.ts";
import type { Resource } from "../../../capture/resource.ts";
import { openLedger } from "../../../ledger/ledger.ts";
import type { Action } from "../../../ledger/actions/records.ts";
import { unpack } from "../../../recovery/backup/archive.ts";
import { backUp } from "../../../recovery/backup/backup.ts";
import { restore } from "../../../recovery/backup/restore.ts";
import { type Choices, planReconciliation } from "../../../recovery/fence/plan.ts";
import { reconcile, signPlan } from "../../../recovery/fence/reconcile.ts";
import { statusOf, survey } from "../../../recovery/fence/survey.ts";
import { compareWithStores } from "../../../recovery/fence/watch.ts";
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
export async function startHome(outside: Resource[] = [], ledgerUrl?: string) {
  const folder = scratchFolder();
  const [home, file] = [join(folder, "home"), join(folder, "backup")];
  const ledger = await openLedger(home, ledgerUrl);
  const signer = createKey(join(folder, "key"));
  await enrol(ledger, signer, signer.publicKey, "ada");
  const settings = { ...loadSettings({ env: { BELAY_HOME: home } }), ledgerUrl };
  const s = {
    settings,
    folder,
    home,
    file,
    ledger,
    signer,
    run: (await ledger.startRun()).run.id,
    resources: [...outside, ...openResources({ ledger, settings }).stores],
    look: () => compareWithStores(s.ledger, s.resources, "mark"),
    status: async () => statusOf(s.ledger, await survey(s.ledger, s.resources, "content")),
    plan: (choices = {}) => planReconciliation(s, choosing(choices)),
    reconcile: async (choices = {}, by = signer) =>
      reconcile(s, choosing(choices), await signPlan(by, await s.plan(choices))),
    backUp: () => backUp(s.ledger, settings, file),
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
        return await restore(archive, settings);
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
