import type { S3Client } from "@aws-sdk/client-s3";
import { Failure, messageOf, Refused, UsageError } from "../../../../base/errors.ts";
import { createS3Client } from "../../../../base/s3-client.ts";
import type { Settings } from "../../../../base/settings.ts";
import { rowChange } from "../../../../capture/journal/summary.ts";
import { Mismatch } from "../../../../capture/s3/faults.ts";
import { findImage } from "../../../../capture/s3/images.ts";
import type { Intent } from "../../../../capture/s3/intent.ts";
import { identityOf, type ObjectRef, objectOf, type State, targetOf, urlOf } from "../../../../capture/s3/state.ts";
import { type ObjectStore, openObjectStore } from "../../../../capture/s3/store.ts";
import { digestOf } from "../../../../ledger/chain/chain.ts";
import { type Address, checked } from "../../../object/address.ts";
import type { ObjectRequest } from "../../../object/exchange.ts";
import { classify, type Operation } from "../../../object/guard/classify.ts";
import { Dispatch } from "../../../object/guard/dispatch.ts";
import { routeOf } from "../../../object/guard/routes.ts";
import { Staging } from "../../../object/guard/staging.ts";
import { Survey } from "../../../object/guard/survey.ts";
import { isAmazon } from "../../../object/upstream.ts";
import type { Executor, Execution, KindParts, Prepared, Rehearsal, PendingEffect } from "../../kind.ts";
import { DeleteRequest } from "./delete-request.ts";

export interface DeletionSpec {
  kind: "object";
  bucket: string;
  key: string;
}

interface Saved {
  /** With its image. */
  state: State;
  sha256: string;
}

const GONE: State = { object: null };

const refOf = ({ bucket, key }: DeletionSpec): ObjectRef => ({ bucket, key });

function addressed({ bucket, key }: DeletionSpec, literal: boolean): Address {
  try {
    return checked(bucket, key, { domains: [], literal });
  } catch (error) {
    throw new UsageError(`The deletion was not prepared: ${messageOf(error).replace(/^belay: /, "")}.`);
  }
}

/** Covers the bucket's versioning and lifecycle too, as far as they decide whether a version will do for an image. */
const stateDigestOf = ({ changes, casualties, hazards }: Survey): string =>
  digestOf(
    JSON.stringify([
      changes.map(({ before }) => identityOf(before)),
      casualties.map(({ needsCopy }) => needsCopy),
      hazards,
    ]),
  );

/** Deletes one object by the object gateway's own survey, staging and dispatch. */
export class Deletions implements Executor<DeletionSpec, Saved> {
  readonly #store: ObjectStore;
  /** A second attempt could delete what someone uploaded after the first. */
  readonly #sender: S3Client;

  constructor(
    private readonly parts: KindParts,
    private readonly settings: Settings,
  ) {
    if (!settings.s3)
      throw new UsageError("No object store is protected. Set BELAY_S3_VAULT and the store's settings.");
    this.#store = openObjectStore(settings);
    this.#sender = createS3Client(settings.s3, { maxAttempts: 1 });
  }

  async prepare(effect: PendingEffect<DeletionSpec>): Promise<Rehearsal<Saved>> {
    const [store, ref, operation] = [this.#store, refOf(effect.spec), this.#operation(effect)];
    await store.prepare();
    const survey = await Survey.of(store.access, operation);
    const state = survey.changes[0]?.before ?? GONE;
    if (!objectOf(state)) throw new UsageError(survey.hazards[0]?.reason ?? `There is no object ${urlOf(ref)}.`);
    const [before, saved] = [stateDigestOf(survey), { state, sha256: "" }];
    const staging = new Staging({
      store,
      operation,
      survey,
      action: effect.action,
      // The undo is drilled whatever the mode.
      settings: { ...this.settings, gate: { ...this.settings.gate, mode: "guarantee" } },
      signal: new AbortController().signal,
      onRestored: async (scratch, sha256) => {
        await new DeleteRequest(this.#sender, scratch).send();
        if (await store.access.objects.head(scratch)) throw new Mismatch("its restored copy could not be deleted");
        saved.sha256 = sha256;
      },
    });
    return {
      scopes: [["s3", ref.bucket, ref.key]],
      before,
      after: identityOf(GONE),
      effects: operation.effects,
      evidence: { changesData: true, ...(await staging.prove(operation.hazards)) },
      rows: [rowChange(store.driver, targetOf(ref), state, GONE)],
      saved,
    };
  }

  async imageFault({ spec, saved }: Prepared<DeletionSpec, Saved>): Promise<string | undefined> {
    const [{ access }, ref, object] = [this.#store, refOf(spec), objectOf(saved.state)];
    // Where a copy was needed, the version that could still be read now will not last.
    const wanted = object?.image ? { ...object, versionId: undefined } : object;
    const image = wanted && (await findImage(access, ref, wanted, []));
    if (!image) return `the image of ${urlOf(ref)} is gone or was replaced`;
    return (await access.objects.sha256(image)) === saved.sha256 ? undefined : `the image of ${urlOf(ref)} is damaged`;
  }

  async liveState(prepared: Prepared<DeletionSpec, Saved>): Promise<string> {
    return stateDigestOf(await Survey.of(this.#store.access, this.#operation(prepared)));
  }

  async execute(prepared: Prepared<DeletionSpec, Saved>, { gatekeeper, record }: Execution): Promise<void> {
    const { action, saved } = prepared;
    const [store, ref, operation] = [this.#store, refOf(prepared.spec), this.#operation(prepared)];
    const survey = await Survey.of(store.access, operation);
    if (stateDigestOf(survey) !== prepared.before)
      throw new Refused(`${urlOf(ref)} has changed since it was prepared.`);
    for (const change of survey.changes) change.before = saved.state;
    const ifMatch = (await store.access.honoured()).delete ? objectOf(saved.state)?.etag : undefined;
    const exchange = Object.assign(new DeleteRequest(this.#sender, ref, ifMatch), { request: this.#request(prepared) });
    const intent: Intent = { write: "delete", removals: {}, released: false };
    const pending = await gatekeeper.begin(record, { action, kind: "s3", intent, changes: survey.changes });
    const { log } = this.parts;
    const reply = await new Dispatch({ store, log, gatekeeper, exchange, operation, survey, pending, intent }).run();
    if (reply.status >= 300) throw new Failure(`Deleting ${urlOf(ref)} failed: ${await reply.text()}.`);
  }

  async close(): Promise<void> {
    this.#sender.destroy();
    await this.#store.close();
  }

  #request({ spec, run }: PendingEffect<DeletionSpec>): ObjectRequest {
    const literal = isAmazon(this.settings.s3?.endpoint);
    return {
      ...addressed(spec, literal),
      run,
      method: "DELETE",
      query: new Map(),
      headers: {},
      size: 0,
      literal,
    };
  }

  #operation(effect: PendingEffect<DeletionSpec>): Operation {
    const request = this.#request(effect);
    const operation = classify(request, routeOf(request), undefined, this.#store.access.vault.bucket);
    const forbidden = operation.hazards.find(({ kind }) => kind === "forbidden");
    if (forbidden) throw new Refused(`The deletion was not prepared: ${forbidden.reason}.`);
    return operation;
  }
}
