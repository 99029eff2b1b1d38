import { createWriteStream, existsSync } from "node:fs";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { Refused } from "../../base/errors.ts";
import { newId } from "../../base/ids.ts";
import type { Settings } from "../../base/settings.ts";
import { openResources } from "../../capture/registry.ts";
import { GENESIS } from "../../ledger/chain/chain.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { readMembership } from "../../ledger/storage/membership.ts";
import { LEDGER_MEMBER, ledgerVersion, stagingIn, writeArchive } from "./archive.ts";
import { withoutCredentials } from "./credentials.ts";

/** The ledger is copied first. An image is saved before its record, so the stores then hold all that the copy names. */
export async function backUp(ledger: Ledger, settings: Settings, file: string) {
  const { home } = settings;
  if (existsSync(file)) throw new Refused(`${file} exists, and a backup overwrites nothing. Give another name.`);
  const identity = await ledger.marks.ensureIdentity();
  if (!identity) throw new Refused('The ledger has lost its identity. See "belay fence status".');
  await using staging = await stagingIn(home);
  const createdAt = new Date().toISOString();
  let head = GENESIS;
  const withheld: string[] = [];
  async function* lines() {
    for await (const page of ledger.exportTables()) {
      const last = page.rows.at(-1);
      if (page.table === "entry" && last) head = { seq: Number(last.seq), hash: String(last.hash) };
      const clean = withoutCredentials(page);
      withheld.push(...clean.withheld);
      if (clean.page.rows.length > 0) yield `${JSON.stringify(clean.page)}\n`;
    }
  }
  await pipeline(lines, createWriteStream(join(staging.folder, LEDGER_MEMBER)));
  const paths = [LEDGER_MEMBER];
  for (const resource of openResources({ ledger, settings }).stores)
    paths.push(...((await resource.copyTo?.(staging.folder)) ?? []));
  const about = { id: newId("snap"), createdAt, installation: identity.id, epoch: identity.epoch, head };
  const contents = { ledgerVersion: ledgerVersion(), home: readMembership(home)?.id, withheld };
  return await writeArchive(file, { ...about, ...contents }, staging.folder, paths);
}
