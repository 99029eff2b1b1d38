import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { cp, readdir } from "node:fs/promises";
import { join, relative } from "node:path";
import type { KeptChanges } from "../../ledger/recovery/reconciliation.ts";
import type { Depth, Inventory } from "../resource.ts";
import type { State } from "./driver.ts";
import { Images } from "./images.ts";

const FOLDER = "dumps";

export async function inventoryOf(home: string, kept: KeptChanges, depth: Depth): Promise<Inventory> {
  const [root, images] = [join(home, FOLDER), new Images(home)];
  const imaged = existsSync(root) ? await readdir(root) : [];
  const [lost, damaged, hash] = [new Set<string>(), new Set<string>(), createHash("sha256")];
  for await (const { action, states } of kept) {
    for (const image of (states as (State | null)[]).flatMap((state) => state?.database?.image ?? [])) {
      const fault = await images.fault(image, depth);
      if (fault) (existsSync(images.dumpFile(image)) ? damaged : lost).add(action);
      else hash.update(image.sha256);
    }
  }
  const faults = { lost: [...lost], damaged: [...damaged] };
  return { exists: imaged.length > 0, ...faults, recorded: [], imaged, digest: hash.digest("hex") };
}

export async function copyDumps(home: string, folder: string): Promise<string[]> {
  const [root, copy] = [join(home, FOLDER), join(folder, FOLDER)];
  if (!existsSync(root)) return [];
  await cp(root, copy, { recursive: true });
  const found = await readdir(copy, { recursive: true, withFileTypes: true });
  return found.filter((one) => one.isFile()).map(({ parentPath, name }) => relative(folder, join(parentPath, name)));
}

export async function fillDumps(home: string, folder: string): Promise<void> {
  const copy = join(folder, FOLDER);
  if (existsSync(copy)) await cp(copy, join(home, FOLDER), { recursive: true, force: false });
}
