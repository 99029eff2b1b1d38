import { randomUUID } from "node:crypto";
import {
  DeleteObjectCommand,
  DeleteObjectsCommand,
  GetObjectCommand,
  paginateListBuckets,
  PutObjectCommand,
  type S3Client,
} from "@aws-sdk/client-s3";
import { LRUCache } from "lru-cache";
import pLimit from "p-limit";
import { Failure } from "../../base/errors.ts";
import { digestOf } from "../../ledger/chain/chain.ts";
import { chunks } from "../../ledger/storage/tables.ts";
import { SIDE_BY_SIDE } from "../journal/plan.ts";
import type { Buckets } from "./buckets.ts";
import { codeOf, isLasting, onStatus, statusOf } from "./faults.ts";
import { enabledRules, lifeUnder } from "./lifecycle.ts";
import { objectPages, versionPages } from "./listing.ts";
import { addressOf } from "./objects.ts";
import type { Encryption, ObjectRef } from "./state.ts";
import { completeVaultRequests } from "./vault-requests.ts";
import { rootOf, textOf } from "./xml.ts";

const VAULT_FORMAT = 1;
const FORMAT_KEY = "belay-vault.json";
const ROOT = `v${VAULT_FORMAT}/`;
const ACTIONS = `${ROOT}actions/`;
const SCRATCH = `${ROOT}scratch/`;
const RECORD = "record.json";
/** How long scratch keys wait for others to be removed with. */
const GATHERING_MS = 5000;
/** How long a check that writes have in common holds for the next ones. */
export const TRUSTED_MS = 60_000;

type Entry = Omit<ObjectRef, "bucket">;

/** The bucket that keeps images. All that belongs to one action is under one prefix. */
export class Vault {
  readonly imagePrefix = ACTIONS;
  /** The kinds of encryption that it has refused. */
  readonly #refused = new Set<string>();
  /** The retentions for which its lifecycle rules were just found to leave images alone. */
  readonly #safeFor = new LRUCache<number, true>({ max: 1, ttl: TRUSTED_MS });
  /** Scratch keys that are no longer needed. */
  readonly #spent: Entry[] = [];
  #tidyTimer: NodeJS.Timeout | undefined;
  #tidying = Promise.resolve();

  constructor(
    private readonly client: S3Client,
    private readonly buckets: Buckets,
    readonly bucket: string,
    private readonly statedOwner?: string,
  ) {
    completeVaultRequests(client, this);
  }

  owner = async (): Promise<string | undefined> =>
    this.statedOwner ?? (await this.client.config.credentials()).accountId;

  /**
   * A bucket's name is global, so a stranger may hold it and let everyone in. Where the account is known, the store
   * checks each request. Otherwise only the list of the keys' own buckets can tell. Undefined if that is withheld.
   */
  async isOwn(): Promise<boolean | undefined> {
    if (await this.owner()) return true;
    try {
      for await (const { Buckets = [] } of paginateListBuckets({ client: this.client }, {}))
        if (Buckets.some(({ Name }) => Name === this.bucket)) return true;
      return false;
    } catch (error) {
      return onStatus([403, 501], undefined)(error);
    }
  }

  async defaultEncryption(): Promise<Encryption> {
    const rule = rootOf((await this.buckets.config(this.bucket, "encryption").catch(onStatus([403], ""))) ?? "");
    const ServerSideEncryption = (textOf(rule, "SSEAlgorithm") ?? "AES256") as Encryption["ServerSideEncryption"];
    return { ServerSideEncryption, SSEKMSKeyId: textOf(rule, "KMSMasterKeyID") };
  }

  /** Writes a copy under the original's encryption, or else under the vault's own: a KMS key serves one region only. */
  async encrypted<T>(original: Encryption, write: (encryption: Encryption) => Promise<T>): Promise<T> {
    const kind = JSON.stringify(original);
    if (!original.ServerSideEncryption || this.#refused.has(kind)) return write({});
    return write(original).catch(async (error: unknown) => {
      if (![400, 403, 501].includes(statusOf(error) ?? 0)) throw error;
      const written = await write({});
      this.#refused.add(kind);
      return written;
    });
  }

  /** Creates it if it is missing. */
  async prepare(): Promise<void> {
    if ((await this.buckets.regionOf(this.bucket)) === null) {
      await this.buckets.create(this.bucket, await this.client.config.region()).catch((error: unknown) => {
        if (codeOf(error) !== "BucketAlreadyOwnedByYou") throw error;
      });
    } else if ((await this.isOwn()) === false) {
      throw new Failure(
        `The vault ${this.bucket} belongs to another account, which would get every image. Set BELAY_S3_VAULT to a name of your own, or BELAY_S3_VAULT_OWNER to that account's id.`,
      );
    }
    if (!(await this.checkFormat())) await this.write(FORMAT_KEY, {});
  }

  /** False if it bears no mark yet. */
  checkFormat = async (): Promise<boolean> => (await this.read(FORMAT_KEY)) !== undefined;

  mayHold = (key: string): boolean => /^v\d+\/(actions|scratch)\//.test(key);
  /** Its name ends in its expiry, for the sweep of a gateway that knows nothing else of it. */
  newImage = (action: string, keptMs = 0): ObjectRef => ({
    bucket: this.bucket,
    key: `${ACTIONS}${action}/${randomUUID()}.until-${Date.now() + keptMs}`,
  });
  recordKey = (action: string): string => `${ACTIONS}${action}/${RECORD}`;
  markKey = (installation: string): string => `${ROOT}checkpoints/${installation}.json`;
  uploadKey = ({ bucket, key }: ObjectRef, id: string): string =>
    `${ROOT}uploads/${digestOf(JSON.stringify([bucket, key, id]))}`;

  /**
   * Lends a prefix, and clears it afterwards. What cannot be cleared is left to the sweep. A drill notes in `written`
   * all that it wrote, which is removed a little later, or with the images of its action.
   */
  async withScratch<T>(work: (scratch: ObjectRef) => Promise<T>, drill?: { action: string; written: Entry[] }) {
    const prefix = `${SCRATCH}${drill ? `${drill.action}/` : ""}${randomUUID()}/`;
    let left: Entry[] | undefined;
    try {
      const result = await work({ bucket: this.bucket, key: `${prefix}object` });
      left = drill?.written;
      return result;
    } finally {
      if (left) {
        this.#spent.push(...left);
        this.#tidyTimer ??= setTimeout(() => void this.tidy(), GATHERING_MS).unref();
      } else await this.clear([prefix]).catch(() => {});
    }
  }

  /** Removes the scratch keys of the drills that have ended. */
  tidy(): Promise<void> {
    clearTimeout(this.#tidyTimer);
    this.#tidyTimer = undefined;
    return (this.#tidying = this.#tidying.then(() => this.#remove(this.#spent.splice(0))).catch(() => {}));
  }

  async write(Key: string, content: object): Promise<void> {
    const Body = JSON.stringify({ version: VAULT_FORMAT, ...content });
    await this.client.send(new PutObjectCommand({ Bucket: this.bucket, Key, Body, ContentType: "application/json" }));
  }

  async read<Content>(Key: string): Promise<Content | undefined> {
    const found = await this.client
      .send(new GetObjectCommand({ Bucket: this.bucket, Key }))
      .catch(onStatus([404], null));
    if (!found?.Body) return undefined;
    const content: Content & { version: number } = JSON.parse(await found.Body.transformToString());
    if (content.version <= VAULT_FORMAT) return content;
    throw new Failure(`A newer Belay has written to the vault ${this.bucket}. Upgrade, or set another BELAY_S3_VAULT.`);
  }

  /** How long its lifecycle rules leave an image alone. */
  async imageLife(): Promise<number> {
    return lifeUnder(enabledRules(await this.buckets.config(this.bucket, "lifecycle")), ACTIONS, "current");
  }

  /** A yes holds for a minute. A no is checked again, so that a rule that has been mended counts at once. */
  async keepsImagesFor(retentionMs: number): Promise<boolean> {
    if (this.#safeFor.has(retentionMs)) return true;
    const isSafe = (await this.imageLife()) >= retentionMs;
    if (isSafe) this.#safeFor.set(retentionMs, true);
    return isSafe;
  }

  /** Their drills' scratch keys go too, which another process may have yet to remove, or have left in a crash. */
  erase(actions: string[]): Promise<void> {
    const ids = new Set(actions);
    const isTheirs = (key: string) => key.startsWith(ACTIONS) || ids.has(key.split("/")[2] ?? "");
    return this.clear([SCRATCH, ...actions.map((action) => `${ACTIONS}${action}/`)], isTheirs);
  }

  async clear(prefixes: string[], goes: (key: string) => boolean = () => true): Promise<void> {
    const pages = await this.#lister();
    await pLimit(4).map(prefixes, async (prefix) => {
      for await (const page of pages(this.client, this.bucket, prefix))
        await this.#remove(page.filter(({ key }) => goes(key)));
    });
  }

  /**
   * Removes what a crash left behind. An action with a record stays even if this ledger does not know it, since it may
   * be another gateway's, or all that is left of a lost ledger.
   */
  async sweep(before: Date, isKept: (action: string) => Promise<boolean>): Promise<void> {
    const [stale, recorded] = [new Set<string>(), new Set<string>()];
    for await (const page of (await this.#lister())(this.client, this.bucket, ROOT)) {
      const old = page.filter(({ modified }) => modified < before);
      await this.#remove(old.filter(({ key }) => /^v\d+\/(scratch|uploads)\//.test(key)));
      for (const { key, modified } of page.filter((entry) => entry.key.startsWith(ACTIONS))) {
        const [action = "", name = ""] = key.slice(ACTIONS.length).split("/");
        const isDue = modified < before && Number(name.split(".until-")[1] ?? 0) <= Date.now();
        (name === RECORD || !isDue ? recorded : stale).add(action);
      }
    }
    for (const action of stale) if (!recorded.has(action) && !(await isKept(action))) await this.erase([action]);
  }

  /** In a versioned vault, a plain delete would keep the bytes. */
  async #lister(): Promise<typeof versionPages> {
    return (await this.buckets.config(this.bucket, "versioning")) ? versionPages : objectPages;
  }

  async #remove(entries: Entry[]): Promise<void> {
    for (const batch of chunks(entries)) {
      if (batch.length > 1 && (await this.#removeTogether(batch))) continue;
      await pLimit(SIDE_BY_SIDE).map(batch, (entry) =>
        this.client.send(new DeleteObjectCommand(addressOf({ bucket: this.bucket, ...entry }))),
      );
    }
  }

  /** False if any is left. Some stores have no such request, or refuse the checksum that the SDK gives it. */
  #removeTogether(entries: Entry[]): Promise<boolean> {
    const Objects = entries.map(({ key, versionId }) => ({ Key: key, VersionId: versionId }));
    return this.client.send(new DeleteObjectsCommand({ Bucket: this.bucket, Delete: { Objects } })).then(
      ({ Deleted = [] }) => Deleted.length === entries.length,
      (error: unknown) => {
        if (!isLasting(error)) throw error;
        return false;
      },
    );
  }
}
