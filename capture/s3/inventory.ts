import { createHash } from "node:crypto";
import { GetObjectCommand } from "@aws-sdk/client-s3";
import type { Action } from "../../ledger/actions/records.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { Change } from "../journal/driver.ts";
import type { Depth, Inventory, Mark } from "../resource.ts";
import type { Access } from "./access.ts";
import { onStatus } from "./faults.ts";
import { objectPages } from "./listing.ts";
import { type State, type StoredObject, versionsIn } from "./state.ts";

/** What `ObjectDriver.settled` leaves beside an action's images. */
interface StoredRecord {
  action: Action;
  changes: Change<State>[];
}

const isLater = (mark: Mark, other: Mark): boolean =>
  mark.epoch > other.epoch || (mark.epoch === other.epoch && mark.seq > other.seq);

/** What the vault holds besides images, and how that compares with the ledger. */
export class VaultRecords {
  constructor(
    private readonly resource: string,
    private readonly access: Access,
  ) {}

  /** Null where it is not JSON, which is damage and not absence. */
  async readMark(installation: string): Promise<Mark | null | undefined> {
    const { client, vault } = this.access;
    const request = new GetObjectCommand({ Bucket: vault.bucket, Key: vault.markKey(installation) });
    const text = await (await client.send(request).catch(onStatus([404], null)))?.Body?.transformToString();
    try {
      return text === undefined ? undefined : JSON.parse(text);
    } catch {
      return null;
    }
  }

  /** Under a lease, since not every store can compare and set. */
  writeMark(installation: string, mark: Mark, ledger: Ledger): Promise<void> {
    const { vault } = this.access;
    return ledger.withLease("vault-checkpoint", async () => {
      const old = await this.readMark(installation);
      if (!old) await vault.prepare();
      if (!old || !isLater(old, mark)) await vault.write(vault.markKey(installation), mark);
    });
  }

  async inventory({ reconciliation }: Ledger, depth: Depth): Promise<Inventory> {
    const { vault } = this.access;
    const [lost, damaged, hash] = [new Set<string>(), new Set<string>(), createHash("sha256")];
    const recorded = await this.#recordedActions();
    const check = async (action: string, states: unknown[]) => {
      for (const version of (states as (State | null)[]).flatMap(versionsIn)) {
        const found = await this.#examine(version, depth);
        if (found === "lost") lost.add(action);
        if (found === "damaged") damaged.add(action);
        hash.update(found);
      }
    };
    for await (const { action, states } of reconciliation.keptChanges(this.resource)) await check(action, states);
    for (const action of await reconciliation.unrecorded(recorded)) {
      const record = await vault.read<StoredRecord>(vault.recordKey(action));
      hash.update(JSON.stringify(record ?? null));
      for (const { before } of record?.changes ?? []) await check(action, [before]);
    }
    const digest = hash.update(recorded.join()).digest("hex");
    return { exists: await this.#hasBucket(), lost: [...lost], damaged: [...damaged], recorded, imaged: [], digest };
  }

  async importInto(ledger: Ledger): Promise<void> {
    const [{ vault }, kind] = [this.access, this.resource];
    const missing: (StoredRecord & { isKnown: boolean })[] = [];
    for (const id of await this.#recordedActions()) {
      const status = (await ledger.action(id))?.status;
      if (status && status !== "pending" && status !== "unknown") continue;
      const record = await vault.read<StoredRecord>(vault.recordKey(id));
      if (record) missing.push({ ...record, isKnown: status !== undefined });
    }
    // Undo goes by the journal's order.
    for (const { action, changes, isKnown } of missing.toSorted((a, b) => a.action.at.localeCompare(b.action.at))) {
      const runs = [{ id: action.run, name: null, parent: null, createdAt: action.at }];
      await ledger.absorb(kind, { runs, actions: [], cursor: action.id });
      if (!isKnown)
        await ledger.journal.begin({ ...action, status: "pending" }, { kind, intent: null, changes, isShared: true });
      await ledger.journal.settle(action, { outcome: "applied", changes });
    }
  }

  async #hasBucket(): Promise<boolean> {
    return (await this.access.buckets.regionOf(this.access.vault.bucket)) !== null;
  }

  async #recordedActions(): Promise<string[]> {
    const [{ client, vault }, found] = [this.access, [] as string[]];
    if (!(await this.#hasBucket())) return found;
    for await (const page of objectPages(client, vault.bucket, vault.imagePrefix)) {
      for (const { key } of page) {
        const [action = ""] = key.slice(vault.imagePrefix.length).split("/");
        if (key === vault.recordKey(action)) found.push(action);
      }
    }
    return found;
  }

  async #examine({ image, size }: StoredObject, depth: Depth): Promise<string> {
    if (!image) return "";
    const { vault, objects } = this.access;
    const source = { bucket: vault.bucket, ...image };
    const found = await objects.head(source);
    if (!found) return "lost";
    if (found.etag !== image.etag || found.size !== size) return "damaged";
    if (depth === "presence") return found.etag;
    const [sha256 = "", md5] = await objects.digests(source, ["sha256", "md5"]);
    return (image.sha256 ?? sha256) === sha256 && (image.md5 ?? md5) === md5 ? sha256 : "damaged";
  }
}
