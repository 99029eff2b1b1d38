import { createHash } from "node:crypto";
import { existsSync, mkdirSync } from "node:fs";
import { dirname, join } from "node:path";
import Database from "better-sqlite3";
import { sqlFiles } from "../../base/sql-file.ts";
import type { KeptChanges } from "../../ledger/recovery/reconciliation.ts";
import { type Depth, type Inventory, NO_IMAGES } from "../resource.ts";
import { breathe, digestOf, digestsIn } from "./content.ts";
import { ImageStore } from "./store.ts";

const PATH = "files/images.sqlite";
const query = sqlFiles(new URL("queries/", import.meta.url));

/** Not through `ImageStore`, which would create a missing store and erase a damaged image. */
async function reading<T>(file: string, work: (database: Database.Database) => Promise<T>): Promise<T> {
  const database = new Database(file, { fileMustExist: true, timeout: 30_000 });
  return work(database).finally(() => database.close());
}

/** Walks an action's images. Each is read once, however many actions share it. */
function examiner(database: Database.Database, depth: Depth) {
  const blob = database.prepare<[number, string], Buffer>(query("blob")).pluck();
  const faults = new Map<string, "lost" | "damaged" | undefined>();
  async function faultOf(digest: string): Promise<"lost" | "damaged" | undefined> {
    if (faults.has(digest)) return faults.get(digest);
    await breathe();
    const form = digest.startsWith("d") ? "d" : "b";
    const isRead = form === "d" || depth === "content";
    const bytes = blob.get(Number(isRead), digest);
    let fault: "lost" | "damaged" | undefined;
    if (!bytes) fault = "lost";
    else if (isRead && digestOf(form, bytes) !== digest) fault = "damaged";
    else if (form === "d") for (const inner of digestsIn(bytes.toString())) fault ??= await faultOf(inner);
    faults.set(digest, fault);
    return fault;
  }
  return faultOf;
}

export async function inventoryOf(home: string, kept: KeptChanges, depth: Depth): Promise<Inventory> {
  const file = join(home, PATH);
  // Undo needs only the earlier states. The later ones are for redo, and an undo saves them.
  const needs = new Map<string, string[]>();
  for await (const { action, states } of kept) {
    const digests = needs.get(action) ?? [];
    digests.push(...digestsIn(JSON.stringify(states[0])));
    if (digests.length > 0) needs.set(action, digests);
  }
  if (!existsSync(file)) return { ...NO_IMAGES, lost: [...needs.keys()] };
  return reading(file, async (database) => {
    const imaged = database.prepare<[], string>(query("actions")).pluck().all();
    const [faultOf, hash] = [examiner(database, depth), createHash("sha256")];
    const found = { lost: new Set<string>(), damaged: new Set<string>() };
    for (const [action, digests] of needs) {
      for (const digest of digests) {
        const fault = await faultOf(digest);
        if (fault) found[fault].add(action);
        hash.update(fault ?? digest);
      }
    }
    const faults = { lost: [...found.lost], damaged: [...found.damaged] };
    return { ...NO_IMAGES, ...faults, exists: imaged.length > 0, imaged, digest: hash.digest("hex") };
  });
}

export async function copyImages(home: string, folder: string): Promise<string[]> {
  const [file, copy] = [join(home, PATH), join(folder, PATH)];
  if (!existsSync(file)) return [];
  mkdirSync(dirname(copy), { recursive: true });
  await reading(file, async (database) => database.prepare("vacuum into ?").run(copy));
  return [PATH];
}

/** Row by row, since a gateway may have the file open. */
export async function fillImages(home: string, folder: string): Promise<void> {
  const copy = join(folder, PATH);
  if (!existsSync(copy)) return;
  for (const place of [home, folder]) await new ImageStore(place).close();
  await reading(join(home, PATH), async (database) => {
    database.prepare("attach ? as copy").run(copy);
    database.transaction(() => database.exec(query("fill"))).immediate();
  });
}
