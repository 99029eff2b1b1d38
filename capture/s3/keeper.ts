import { createHash } from "node:crypto";
import { GetObjectCommand } from "@aws-sdk/client-s3";
import type { Action } from "../../ledger/actions/records.ts";
import type { Change } from "../journal/driver.ts";
import { isLater, type Keeper, type Mark } from "../keeper.ts";
import type { Access } from "./access.ts";
import { onStatus } from "./faults.ts";
import { objectPages } from "./listing.ts";
import { type State, type StoredObject, versionsIn } from "./state.ts";

/** What `ObjectDriver.settled` leaves beside an action's images. */
interface StoredRecord {
  action: Action;
  changes: Change<State>[];
}

export function vaultKeeper({ client, vault, objects, buckets }: Access, place: string | null): Keeper {
  /** Null where it is not JSON, which is damage and not absence. */
  async function readMark(installation: string): Promise<Mark | null | undefined> {
    const request = new GetObjectCommand({ Bucket: vault.bucket, Key: vault.checkpointKey(installation) });
    const text = await (await client.send(request).catch(onStatus([404], null)))?.Body?.transformToString();
    try {
      return text === undefined ? undefined : JSON.parse(text);
    } catch {
      return null;
    }
  }
  const hasBucket = async () => (await buckets.regionOf(vault.bucket)) !== null;

  async function recordedActions(): Promise<string[]> {
    const found: string[] = [];
    if (!(await hasBucket())) return found;
    for await (const page of objectPages(client, vault.bucket, vault.imagePrefix)) {
      for (const { key } of page) {
        const [action = ""] = key.slice(vault.imagePrefix.length).split("/");
        if (key === vault.recordKey(action)) found.push(action);
      }
    }
    return found;
  }

  async function examine({ image, size }: StoredObject, look: "glance" | "read"): Promise<string> {
    if (!image) return "";
    const source = { bucket: vault.bucket, ...image };
    const found = await objects.head(source);
    if (!found) return "lost";
    if (found.etag !== image.etag || found.size !== size) return "damaged";
    const digest = look === "read" ? await objects.sha256(source) : undefined;
    return digest && image.sha256 && digest !== image.sha256 ? "damaged" : (digest ?? found.etag);
  }

  return {
    name: "vault",
    marks: {
      place,
      read: readMark,
      // Not every store can compare and set.
      write: (installation, mark, ledger) =>
        ledger.withLease("vault-checkpoint", async () => {
          const old = await readMark(installation);
          if (!old) await vault.prepare();
          if (!old || !isLater(old, mark)) await vault.write(vault.checkpointKey(installation), mark);
        }),
    },

    async inventory(ledger, look) {
      const [lost, damaged, hash] = [new Set<string>(), new Set<string>(), createHash("sha256")];
      const recorded = await recordedActions();
      async function check(action: string, states: unknown[]) {
        for (const version of (states as (State | null)[]).flatMap(versionsIn)) {
          const found = await examine(version, look);
          if (found === "lost") lost.add(action);
          if (found === "damaged") damaged.add(action);
          hash.update(found);
        }
      }
      for await (const { action, states } of ledger.reconciliation.keptChanges("s3")) await check(action, states);
      for (const action of await ledger.reconciliation.strangers(recorded)) {
        const record = await vault.read<StoredRecord>(vault.recordKey(action));
        hash.update(JSON.stringify(record ?? null));
        for (const { before } of record?.changes ?? []) await check(action, [before]);
      }
      const digest = hash.update(recorded.join()).digest("hex");
      return { exists: await hasBucket(), lost: [...lost], damaged: [...damaged], recorded, imaged: [], digest };
    },

    async importRecords(ledger) {
      const missing: (StoredRecord & { isKnown: boolean })[] = [];
      for (const id of await recordedActions()) {
        const status = (await ledger.action(id))?.status;
        if (status && status !== "pending" && status !== "unknown") continue;
        const record = await vault.read<StoredRecord>(vault.recordKey(id));
        if (record) missing.push({ ...record, isKnown: status !== undefined });
      }
      // Undo goes by the journal's order.
      for (const { action, changes, isKnown } of missing.toSorted((a, b) => a.action.at.localeCompare(b.action.at))) {
        const runs = [{ id: action.run, name: null, parent: null, createdAt: action.at }];
        await ledger.absorb("vault", { runs, actions: [], cursor: action.id });
        if (!isKnown)
          await ledger.journal.begin({ ...action, status: "pending" }, { kind: "s3", intent: null, changes });
        await ledger.journal.settle(action, { outcome: "applied", changes });
      }
    },
  };
}
