import { newId } from "../../../base/ids.ts";
import type { ObjectStore } from "../../../capture/s3/store.ts";
import { rootOf, textOf } from "../../../capture/s3/xml.ts";
import type { Evidence } from "../../../oracle/assess.ts";
import type { Hazard } from "../../../oracle/effect.ts";
import type { Watch } from "../../../recovery/fence/watch.ts";
import type { Allowed, Held } from "../../path/admission.ts";
import type { Gatekeeper, GateParts } from "../../path/gatekeeper.ts";
import type { Submission } from "../../path/proposal.ts";
import type { Exchange, StoreReply } from "../exchange.ts";
import { isUpload } from "../request.ts";
import type { Operation } from "./classify.ts";
import { Denied, NOT_SENT } from "./denied.ts";
import { Dispatch } from "./dispatch.ts";
import type { Locks } from "./locks.ts";
import { headersDigest, bindingOf, statementOf } from "./approval-binding.ts";
import { unlessRetry } from "./retries.ts";
import { isRead } from "./routes.ts";
import { outcomeKeysOf } from "./outcome-keys.ts";
import { Staging } from "./staging.ts";
import { locksOf, Survey } from "./survey.ts";
import type { Upload, Uploads } from "./uploads.ts";

export type GuardParts = GateParts & { store: ObjectStore; watch?: Pick<Watch, "beforeWrite"> };
type Shared = GuardParts & { locks: Locks; uploads: Uploads };

/** A thousand keys of the greatest length, each character written as an entity. */
export const LONGEST_BODY = 8 * 2 ** 20;
/** An upload this short is read before its key is locked. */
const SHORT_UPLOAD = 2 ** 16;

const withoutBucket = (listing: string, name: string): string =>
  listing.replaceAll(/<Bucket>.*?<\/Bucket>/gs, (entry) => (entry.includes(`<Name>${name}</Name>`) ? "" : entry));

/** One request on its way through the gate. */
export class GatedRequest {
  constructor(
    private readonly parts: Shared,
    private readonly gatekeeper: Gatekeeper,
    private readonly exchange: Exchange,
    private readonly operation: Operation,
  ) {}

  async run(): Promise<StoreReply> {
    const { exchange, operation } = this;
    const { kind, hazards, objects } = operation;
    if (hazards.some((hazard) => hazard.kind === "forbidden"))
      await this.#unlessBlocked({ changesData: false, hazards });
    if (isRead(exchange.request) || kind === "read") return this.#read();
    const [ref] = objects;
    const id = exchange.request.query.get("uploadId");
    if (ref && kind === "start-upload") {
      const reply = await this.#prepare();
      const started = reply.status === 200 ? textOf(rootOf(await reply.text()), "UploadId") : undefined;
      const upload = { run: this.gatekeeper.run, start: headersDigest(exchange.request), hazards };
      if (started) await this.parts.uploads.remember(ref, started, upload);
      return reply;
    }
    if (!ref || id === undefined || kind === "other") return this.#write(hazards);

    const claim = await this.parts.uploads.claim(this.gatekeeper.run, ref, id);
    const stated = [...hazards, ...claim.hazards];
    let reply: StoreReply;
    if (kind === "complete") reply = await this.#write([...stated, ...(claim.upload?.hazards ?? [])], claim.upload);
    else if (stated.length > 0) reply = await this.#write(stated);
    // A run may always give up its own upload, which is how a client tidies up after a refusal.
    else reply = await (kind === "abort" ? exchange.send() : this.#prepare());
    const isOver = kind !== "part" && reply.status < 300 && (kind === "abort" || !/<Error>/.test(await reply.text()));
    // What is left is swept.
    if (isOver) await this.parts.uploads.forget(ref, id).catch(() => {});
    return reply;
  }

  /** A hold is the caller's to deal with. */
  async #unlessBlocked(found: Evidence & Pick<Submission, "writes" | "whenHeld">): Promise<Allowed | Held> {
    const { gatekeeper, exchange, operation } = this;
    const statements = [statementOf(exchange.request, operation)];
    const admission = await gatekeeper.admit({ statements, effects: operation.effects, notDone: NOT_SENT, ...found });
    if (admission.is === "blocked") throw new Denied(await admission.record());
    return admission;
  }

  /** A signed approval is spent here. */
  async #admit(evidence: Evidence, survey?: Survey, upload?: Upload): Promise<Allowed> {
    const { exchange, operation } = this;
    const whenHeld = async () => {
      const binding = await bindingOf({ exchange, operation, survey, upload }, this.parts.store.driver);
      // An approval must not be spent for a client that has given up.
      exchange.signal.throwIfAborted();
      return binding;
    };
    const admission = await this.#unlessBlocked({ whenHeld, ...evidence });
    if (admission.is === "held") throw new Denied(await admission.record());
    if (admission.action.verdict === "warn") exchange.warn(`belay: ${admission.action.grounds.join("; ")}`);
    return admission;
  }

  async #read(): Promise<StoreReply> {
    const { exchange, operation } = this;
    const allowed = await this.#admit({ changesData: false, hazards: operation.hazards });
    if (allowed.action.approval ?? operation.hazards.length > 0) await allowed.record();
    const reply = await exchange.send();
    if (operation.kind === "list-buckets" && reply.status === 200 && exchange.request.method === "GET")
      exchange.replaceBody(withoutBucket(await reply.text(), this.parts.store.access.vault.bucket));
    if (operation.subresource === "uploads" && reply.status === 200 && exchange.request.method === "GET")
      exchange.replaceBody(await this.parts.uploads.withoutVault(await reply.text()));
    return reply;
  }

  /** The start and the parts of an upload change nothing yet. A hold on the write waits for the upload's end. */
  async #prepare(): Promise<StoreReply> {
    const { gatekeeper, exchange, operation } = this;
    const hazards = operation.kind === "part" ? [] : operation.hazards;
    await this.#unlessBlocked({ changesData: false, writes: true, hazards });
    // The end of the upload will not say what its parts were copied from.
    const effects = operation.effects.filter(({ op }) => op === "select");
    if (effects.length === 0) return exchange.send();
    return new GatedRequest(this.parts, gatekeeper, exchange, { ...operation, effects, hazards: [] }).#read();
  }

  async #write(stated: Hazard[], upload?: Upload): Promise<StoreReply> {
    const { parts, gatekeeper, exchange, operation } = this;
    const { store, settings, ledger, locks, log } = parts;
    const { signal, request } = exchange;
    await parts.watch?.beforeWrite("s3");
    const foreseen = await this.#unlessBlocked({ changesData: true, hazards: stated });
    const streams = isUpload(request) && (request.size ?? 0) > SHORT_UPLOAD;
    const digest = streams ? undefined : await unlessRetry(foreseen, exchange, await exchange.body(LONGEST_BODY));

    return locks.with(locksOf(operation), signal, async () => {
      const action = newId("act");
      const hints = {
        needsBytes: settings.gate.mode === "guarantee" && store.rehearsals.readsFrom(operation.bucket),
        isOnRecord: (target: string) => ledger.journal.hasChangesTo("s3", target),
      };
      const survey = await gatekeeper.stopwatch.time("classify", () => Survey.of(store.access, operation, hints));
      const staging = new Staging({ store, settings, action, operation, survey, signal, headers: request.headers });
      const intent = { ...outcomeKeysOf(exchange, operation, survey), digest, released: !streams };
      const begin = async (evidence: Evidence) => {
        const allowed = await this.#admit(evidence, survey, upload);
        const known = survey.hazards.length;
        await staging.save();
        const [unforeseen] = survey.hazards.slice(known);
        if (unforeseen) throw new Error(unforeseen.reason);
        return allowed.record({ action, kind: "s3", intent, changes: survey.changes });
      };
      // Requests that are sent side by side must each count the rows of those before.
      const turn = gatekeeper.policy.needsRunRows ? [gatekeeper.run] : [];
      const pending = await gatekeeper.stopwatch
        .time("proof", () => staging.prove(stated))
        .then((proved) => locks.with(turn, signal, () => begin({ changesData: true, ...proved })))
        .catch(async (error: unknown) => {
          if (staging.hasImages) await store.driver.erase([action]).catch(() => {});
          throw error;
        });
      const given = { store, log, gatekeeper, exchange, operation, survey, pending, intent };
      return new Dispatch({ ...given, unlessRetry: () => unlessRetry(foreseen, exchange) }).run();
    });
  }
}
