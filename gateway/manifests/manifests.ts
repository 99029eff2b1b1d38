import { signersOf } from "../../authority/approvals.ts";
import { Failure, messageOf, Refused, UsageError } from "../../base/errors.ts";
import { newId } from "../../base/ids.ts";
import { typeOf } from "../../capture/registry.ts";
import type { Manifest } from "../../ledger/actions/manifests.ts";
import { unknownRun } from "../../ledger/runs/runs.ts";
import type { Admission } from "../path/admission.ts";
import { Gatekeeper } from "../path/gatekeeper.ts";
import { proofDigestOf } from "../path/hold.ts";
import { refuseIfFenced } from "../../recovery/fence/guard.ts";
import { Commit, type CommitParts, discard } from "./commit.ts";
import type { Executor, KindParts, Prepared, Spec, PendingEffect } from "./kind.ts";
import { assertSeparate, type Detail, bindingOf, foreseenAction, type Plan, rehearsedAction } from "./plan.ts";
import { refused } from "./refused.ts";
import { assertOwnReach, assertOwnRole, definitionOf, locate, type Origin, readSpecs, resourceIdOf } from "./specs.ts";
import { type ManifestView, viewOf } from "./view.ts";

export type ManifestParts = KindParts & Omit<CommitParts, "executorOf">;

/** With a run, only that run's manifests can be seen or committed. An operator gives none. */
export interface Caller {
  run?: string;
}

type Stored = Manifest<Detail>;

const MOST_LISTED = 200;
const NOT_PREPARED = "nothing was prepared";
const ENDED = { denied: "a person denied it", void: "its approval is void", spent: "its approval has been used" };

const hasDetail = (manifest: Stored): manifest is Plan => manifest.detail !== null;

/** Prepare, approve, commit. It runs in the gateway, or in a command that has opened the ledger itself. */
export class Manifests {
  readonly #kinds = new Map<string, Promise<Executor>>();
  readonly #working = new Set<Promise<unknown>>();
  readonly #parts: ManifestParts & CommitParts;

  constructor(parts: ManifestParts) {
    this.#parts = { ...parts, executorOf: (spec) => this.#executorOf(spec) };
  }

  /** `manifest` is `{ effects: [...] }`, unchecked. Nothing live changes, and an approval is asked for. */
  prepare(manifest: unknown, origin: Origin): Promise<ManifestView> {
    return this.#tracked(this.#prepare(manifest, origin));
  }

  /**
   * Throws `Refused` if nothing was begun. Otherwise the status says how it ended. Repeating it sends nothing: it
   * settles a commit that was interrupted, and tries again to take back what is outstanding.
   */
  async commit(id: string, caller: Caller = {}): Promise<ManifestView> {
    await this.#locked((await this.#find(id, caller)).id, async (manifest) => {
      await refuseIfFenced(this.#parts.ledger, "blocked: nothing was committed");
      if ((await this.#parts.ledger.reconciliation.exceptions("deferred")).includes(manifest.id))
        throw new Refused(`Manifest ${manifest.id} is deferred. "belay fence reconcile" takes its outcome.`);
      if (manifest.status === "prepared" || manifest.status === "void") await this.#commit(manifest);
      else if (manifest.status === "committing" || manifest.status === "outstanding") await this.#settle(manifest);
      else if (manifest.status === "committed")
        throw new Refused(
          `Manifest ${manifest.id} has been committed already, and its approval is spent. After an undo, "belay redo ${manifest.id}" runs it again.`,
        );
    });
    return this.status(id, caller);
  }

  async status(id: string, caller: Caller = {}): Promise<ManifestView> {
    return viewOf(this.#parts.ledger, await this.#find(id, caller));
  }

  /** The latest, oldest first. */
  async list({ run }: Caller = {}): Promise<ManifestView[]> {
    const { ledger } = this.#parts;
    const found = await ledger.manifests.list({ runs: run === undefined ? undefined : [run], limit: MOST_LISTED });
    return Promise.all(found.map((manifest) => viewOf(ledger, manifest as Stored)));
  }

  /** Settles interrupted commits, and releases the images of manifests that can no longer be committed. */
  async reconcile(): Promise<void> {
    if (await this.#parts.ledger.fence.current()) return;
    const deferred = await this.#parts.ledger.reconciliation.exceptions("deferred");
    for (const found of await this.#parts.ledger.manifests.list({ statuses: ["prepared", "committing"] })) {
      if (deferred.includes(found.id)) continue;
      if (found.status === "prepared" && !(await this.#ending(found))) continue;
      await this.#locked(found.id, async (manifest) => {
        if (manifest.status === "committing") return this.#settle(manifest);
        const ending = manifest.status === "prepared" && (await this.#ending(manifest));
        if (ending) await this.#void(manifest, ending);
      });
    }
  }

  /** Voids what these runs have prepared, and erases its images. */
  async withdraw(runs: string[]): Promise<void> {
    for (const { id } of await this.#parts.ledger.manifests.list({ runs, statuses: ["prepared"] }))
      await this.#locked(id, async (manifest) => {
        if (manifest.status === "prepared") await this.#void(manifest, "its run was forgotten");
      });
  }

  /** Waits for the commits whose callers have left. */
  async close(): Promise<void> {
    await Promise.allSettled(this.#working);
    for (const opened of await Promise.allSettled(this.#kinds.values()))
      if (opened.status === "fulfilled") await opened.value.close?.();
  }

  async #prepare(manifest: unknown, origin: Origin): Promise<ManifestView> {
    const [{ ledger, settings }, { run }] = [this.#parts, origin];
    const specs = readSpecs(manifest).map((spec) => locate(spec, settings, origin));
    await this.#assertLive(run);
    for (const spec of specs) {
      definitionOf(spec).checkPlace?.(spec, settings);
      assertOwnRole(spec, settings, origin);
    }
    const foreseen = await this.#gatekeeper(run, specs[0]).admit(foreseenAction(specs, NOT_PREPARED));
    if (foreseen.is === "blocked") throw refused(await foreseen.record(), foreseen.action);
    const begun: PendingEffect[] = [];
    const steps: Prepared[] = [];
    try {
      for (const [at, spec] of specs.entries()) {
        const step = { spec, run, action: newId("act") };
        const kind = await this.#executorOf(spec);
        begun.push(step);
        const rehearsal = await kind.prepare(step).catch((error: unknown) => {
          const cause = error instanceof Failure ? error : new Failure(messageOf(error));
          throw specs.length > 1 ? Object.assign(cause, { message: `Effect ${at + 1}: ${cause.message}` }) : cause;
        });
        assertOwnReach(rehearsal, settings, run);
        assertSeparate(steps, { ...step, ...rehearsal });
        const resource = resourceIdOf(spec);
        steps.push({ ...step, ...rehearsal, effects: rehearsal.effects.map((effect) => ({ ...effect, resource })) });
      }
      return await viewOf(ledger, await this.#ask(run, steps));
    } catch (error) {
      await discard(this.#parts, begun);
      throw error;
    }
  }

  async #ask(run: string, steps: Prepared[]): Promise<Plan> {
    const { ledger } = this.#parts;
    const admission = await this.#gatekeeper(run, steps[0]?.spec).admit({
      ...rehearsedAction(steps, NOT_PREPARED),
      whenHeld: () => ({ ...bindingOf(steps), onlyAsks: true }),
    });
    if (admission.is === "allowed") throw new Error("a manifest was allowed without an approval");
    const refusal = await admission.record();
    if (!refusal.hold) throw refused(refusal, admission.action);
    const twin = await ledger.manifests.find(refusal.hold.id);
    const plan: Plan = {
      id: newId("man"),
      run,
      approval: refusal.hold.id,
      createdAt: new Date().toISOString(),
      status: "prepared",
      parts: steps.map(({ spec, action }) => ({
        kind: spec.kind,
        resource: resourceIdOf(spec),
        action,
        state: "waiting",
      })),
      detail: { steps },
    };
    const shared = steps.map(({ spec }) => resourceIdOf(spec)).filter((id) => typeOf(id)?.isShared);
    await ledger.manifests.save(plan, shared);
    if (twin)
      await this.#locked(twin.id, async (earlier) => {
        if (earlier.status === "prepared") await this.#void(earlier, `it was prepared again, as ${plan.id}`, false);
      });
    return plan;
  }

  async #commit(manifest: Stored): Promise<void> {
    const giveUp = async (reason: string) => {
      if (manifest.status === "prepared") await this.#void(manifest, reason);
      return new Refused(`Manifest ${manifest.id} is void, and nothing was done: ${reason}.`);
    };
    const ending = manifest.status === "void" ? manifest.detail?.reason : await this.#ending(manifest);
    if (ending || !hasDetail(manifest)) throw await giveUp(ending ?? "its statements have been erased");

    const place = await this.#parts.ledger.manifests.placeElsewhere(manifest.id);
    if (place) throw new Refused(`The images of manifest ${manifest.id} are in the home ${place}. Commit it there.`);
    const { steps } = manifest.detail;
    await this.#admit(manifest, "check");
    for (const [at, step] of steps.entries()) {
      const kind = await this.#executorOf(step.spec);
      const fault = await kind.imageFault(step);
      if (fault) throw await giveUp(`the image of effect ${at + 1} cannot be relied on: ${fault}`);
      if ((await kind.liveState(step)) !== step.before)
        throw await giveUp(`what effect ${at + 1} acts on has changed since it was prepared`);
    }
    // Those checks can take long.
    const admission = await this.#admit(manifest, "spend");
    if (admission.is !== "allowed")
      throw new Refused(`Approval ${manifest.approval} ended before it could be used. Nothing was done.`);
    await new Commit(this.#parts, manifest).run(admission.action);
  }

  /** Judges it afresh, and throws unless its approval covers exactly that. */
  async #admit(plan: Plan, approval: "check" | "spend"): Promise<Admission> {
    const { steps } = plan.detail;
    await this.#assertLive(plan.run);
    const gatekeeper = this.#gatekeeper(plan.run, steps[0]?.spec);
    const admission = await gatekeeper.admit({
      ...rehearsedAction(steps, `manifest ${plan.id} was not committed`),
      whenHeld: async (record) => {
        const binding = bindingOf(steps);
        await this.#assertSigned(plan, proofDigestOf(gatekeeper, record, binding));
        return approval === "spend" ? binding : undefined;
      },
    });
    if (admission.is === "blocked") throw refused(await admission.record(), admission.action);
    return admission;
  }

  async #assertSigned({ id, approval: approvalId }: Plan, proofDigest: string): Promise<void> {
    const { ledger } = this.#parts;
    const approval = await ledger.approval(approvalId);
    if (approval?.proofDigest !== proofDigest)
      throw new Refused(
        `The policy or the gate's settings are not those that ${id} was prepared under. Prepare it again.`,
      );
    if ((await signersOf(ledger, approval)).length >= approval.needed) return;
    const who = approval.needed > 1 ? `${approval.needed} people` : "a person";
    throw new Refused(
      `held for approval ${approvalId}: manifest ${id} was not committed. Ask ${who} to run "belay approve ${approvalId}", then commit it again.`,
    );
  }

  async #settle(manifest: Stored): Promise<void> {
    if (await this.#parts.ledger.manifests.placeElsewhere(manifest.id)) return;
    if (hasDetail(manifest)) await new Commit(this.#parts, manifest).settle();
  }

  /** Why a prepared manifest can no longer be committed. */
  async #ending({ approval: id }: Manifest): Promise<string | undefined> {
    const { status = "void", preview } = (await this.#parts.ledger.approval(id)) ?? {};
    if (status !== "pending") return ENDED[status];
    return preview ? undefined : "its statements have been erased";
  }

  async #void(manifest: Stored, reason: string, withApproval = true): Promise<void> {
    const { ledger } = this.#parts;
    const steps = manifest.detail?.steps ?? [];
    if (withApproval) await ledger.closeApproval(manifest.approval, "void", { manifest: manifest.id });
    await discard(this.#parts, steps);
    await ledger.manifests.save({ ...manifest, status: "void", detail: { steps, reason } });
  }

  async #find(id: string, { run }: Caller): Promise<Stored> {
    const manifest = await this.#parts.ledger.manifests.find(id);
    if (manifest && (run === undefined || run === manifest.run)) return manifest as Stored;
    throw new UsageError(`There is no manifest ${id}. "belay manifests" lists them.`);
  }

  /** The lease of a process that was killed lapses within seconds. */
  #locked(id: string, work: (manifest: Stored) => Promise<void>): Promise<void> {
    return this.#tracked(this.#parts.ledger.withLease(`manifest ${id}`, async () => work(await this.#find(id, {}))));
  }

  #tracked<T>(work: Promise<T>): Promise<T> {
    this.#working.add(work);
    return work.finally(() => this.#working.delete(work));
  }

  async #assertLive(id: string): Promise<void> {
    const run = await this.#parts.ledger.run(id);
    if (!run) throw unknownRun(id);
    if (run.revokedAt) throw new Refused(`Run ${id} has been revoked.`);
  }

  /** A manifest that is held or blocked is recorded under the entry of its first effect. */
  #gatekeeper(run: string, first: Spec | undefined): Gatekeeper {
    return new Gatekeeper(this.#parts, first ? definitionOf(first).entry : "shell", run);
  }

  #executorOf(spec: Spec): Promise<Executor> {
    const key = `${spec.kind} ${resourceIdOf(spec)}`;
    const opened = this.#kinds.get(key) ?? definitionOf(spec).open(this.#parts, spec);
    this.#kinds.set(key, opened);
    // A resource that was down is tried again next time.
    opened.catch(() => this.#kinds.delete(key));
    return opened;
  }
}
