import { existsSync, renameSync } from "node:fs";
import { mkdtemp, open } from "node:fs/promises";
import { basename, join } from "node:path";
import { messageOf, Refused } from "../../base/errors.ts";
import type { Settings } from "../../base/settings.ts";
import { openResources, SHARED_RESOURCES } from "../../capture/registry.ts";
import { type Page, recordErasures, upgradeRows } from "../../ledger/storage/copy.ts";
import { raiseFence } from "../../ledger/recovery/fence.ts";
import { type Ledger, ledgerFile, openLedger } from "../../ledger/ledger.ts";
import { readMembership } from "../../ledger/storage/membership.ts";
import { catchUpKeys } from "../fence/keys.ts";
import { storeName } from "../fence/marks.ts";
import { LEDGER_MEMBER, type Unpacked } from "./archive.ts";
import { SET_ASIDE } from "./set-aside.ts";

/** SQLite's words for a file that is past reading. */
const CORRUPT = /file is not a database|malformed/;

/** What was tied to the home `succeeded` arrives untied, and so falls to this one. */
async function* pagesIn({ folder }: Unpacked, succeeded: string | undefined): AsyncGenerator<Page> {
  await using file = await open(join(folder, LEDGER_MEMBER));
  for await (const line of file.readLines({ autoClose: false })) {
    const { table, rows }: Page = JSON.parse(line);
    yield { table, rows: table === "residence" ? rows.filter(({ home }) => home !== succeeded) : rows };
  }
}

async function refuseForeign(ledger: Ledger, { file, manifest }: Unpacked): Promise<void> {
  const identity = await ledger.marks.identity();
  const isUnused = (await ledger.marks.head()).seq === 0 && (await ledger.runs()).length === 0;
  const isOurs = identity ? identity.id === manifest.installation : await ledger.marks.chainHas(manifest.head);
  if (isOurs || isUnused) return;
  throw new Refused(
    `${file} is an archive of another installation than this ledger. Nothing was changed. Restore it into an empty home.`,
  );
}

/** Copies the ledger that is about to be replaced, and gives what the restored one must not forget. */
async function setAside(ledger: Ledger, archive: Unpacked, aside: () => Promise<string>) {
  await refuseForeign(ledger, archive);
  const copy = await openLedger(await aside());
  await copy.importTables(ledger.exportTables()).finally(() => copy.close());
  return { keys: await ledger.keyChanges(), freeze: await ledger.currentFreeze() };
}

/** The rows and the fence arrive in one transaction. Image stores that exist stay, since they hold more than the archive. */
export async function restore(archive: Unpacked, settings: Settings) {
  const { home, ledgerUrl } = settings;
  const succeeded = readMembership(home) ? undefined : archive.manifest.home;
  let replaced: string | undefined;
  const aside = async () =>
    (replaced ??= await mkdtemp(join(home, `${SET_ASIDE}${new Date().toISOString().slice(0, 10)}-`)));
  const withLedger = async <T>(work: (ledger: Ledger) => Promise<T>): Promise<T> => {
    const ledger = await openLedger(home, ledgerUrl);
    return work(ledger).finally(() => ledger.close());
  };

  const latest = await withLedger((ledger) => setAside(ledger, archive, aside)).catch(async (error: unknown) => {
    if (ledgerUrl || !CORRUPT.test(messageOf(error))) throw error;
    // The anchor stays, and fences the empty ledger that a kill would leave.
    for (const file of ["-wal", "-shm", ""].map((ending) => ledgerFile(home) + ending))
      if (existsSync(file)) renameSync(file, join(await aside(), `damaged-${basename(file)}`));
    return undefined;
  });

  const { id, installation, createdAt } = archive.manifest;
  const snapshot = { id, installation, createdAt, digest: archive.digest };
  const alarm = { causes: [`the ledger was restored from snapshot ${id}`], forgetful: true, snapshot };
  const filled: string[] = [];
  await withLedger(async (ledger) => {
    await ledger.importTables(pagesIn(archive, succeeded), {
      shared: SHARED_RESOURCES,
      async finish(transaction) {
        await upgradeRows(transaction, archive.manifest.ledgerVersion);
        await recordErasures(transaction, archive.manifest.withheld);
        await raiseFence(transaction, alarm);
      },
    });
    await ledger.reanchor();
    if (latest) await catchUpKeys(ledger, latest.keys);
    if (latest?.freeze) await ledger.freeze(latest.freeze.reason);
    for (const resource of openResources({ ledger, settings }).stores) {
      const isArchived = archive.manifest.members.some(({ path }) => path.startsWith(`${storeName(resource)}/`));
      // One that cannot be read is for `fence status` to report.
      const found = isArchived ? await resource.inventory(ledger, "presence").catch(() => undefined) : undefined;
      if (found?.exists !== false) continue;
      await resource.fillFrom?.(archive.folder);
      filled.push(storeName(resource));
    }
  });
  return { snapshot, setAside: await aside(), filled };
}
