import { counted } from "../../../base/text.ts";
import type { Ledger } from "../../../ledger/ledger.ts";
import type { Action } from "../../../ledger/actions/records.ts";
import { assess } from "../../../oracle/assess.ts";
import type { Effect, Hazard } from "../../../oracle/effect.ts";
import { DIGEST_ONLY, type Sink } from "../content.ts";
import { shown } from "../paths.ts";
import { NONE } from "../state.ts";
import { LostImage } from "../store.ts";
import { grouped } from "../../journal/plan.ts";
import { Authorship, type Ending, type FileChange, keyOf } from "./authorship.ts";
import { Difference } from "./difference.ts";
import { nameOf, nounOf } from "./labels.ts";
import type { Checkpoint, Records } from "./records.ts";
import type { Finished } from "./request.ts";
import { TooManyFiles } from "./scan.ts";
import { covers, withEffects } from "./scope.ts";

const NAMED_EFFECTS = 10;
const IN_DOUBT = "some changes may be someone else's, so undo asks before it takes them back";

function measuredEffects(changes: FileChange[], root: string): Effect[] {
  const opOf = ({ before, after }: FileChange) =>
    (after ?? before.seen ?? NONE).type === "none" ? "delete" : before.type === "none" ? "put" : "update";
  return [...grouped(changes, opOf)].flatMap(([op, all]) => {
    const named = all.slice(0, NAMED_EFFECTS).map(({ target }) => {
      const key = keyOf(target);
      return { tool: "shell", op, subject: `${nounOf(key)} ${nameOf(key, root)}`, path: nameOf(key) };
    });
    const more = { tool: "shell", op, subject: counted(all.length - NAMED_EFFECTS, "more file"), path: shown(root) };
    return all.length > NAMED_EFFECTS ? [...named, more] : named;
  });
}

/** The action as it turned out, given all its changes. */
function corrected(action: Action, terms: Checkpoint | undefined, changes: FileChange[], measured: Hazard[]): Action {
  const foreseen = new Set(terms?.foreseen.map(({ reason }) => reason));
  const doubt: Hazard[] = changes.some(({ after }) => after === null) ? [{ kind: "unproven", reason: IN_DOUBT }] : [];
  const all = [...action.hazards.filter(({ reason }) => !foreseen.has(reason)), ...measured, ...doubt];
  const hazards = [...new Map(all.map((hazard) => [hazard.reason, hazard])).values()];
  const proof = action.proof && structuredClone(action.proof);
  const gap = hazards.find(({ kind }) => kind === "uncaptured");
  for (const name of ["capture", "retention"] as const) {
    if (!proof || gap || !foreseen.has(proof.evidence[name])) continue;
    [proof.obligations[name], proof.evidence[name]] = [true, "nothing that was left out was changed"];
  }
  if (proof && gap) [proof.obligations.capture, proof.evidence.capture] = [false, gap.reason];
  const unseen = action.effects.filter(
    ({ op, path }) => op === "exec" || !path || !terms || !covers(terms.extent, path),
  );
  const effects = [...unseen, ...measuredEffects(changes, terms?.extent.root ?? "/")];
  const changesData = changes.length > 0 || hazards.length > 0;
  return { ...action, effects, hazards, proof, ...assess({ changesData, hazards, proof: proof ?? undefined }) };
}

/** Turns open checkpoints into journal changes. Whatever writes needs the journal's lease. */
export class Finisher {
  constructor(
    private readonly ledger: Ledger,
    private readonly records: Records,
  ) {}

  /** What an open action has done beyond what is on record. Undefined if its checkpoint is lost. */
  async peek(id: string): Promise<FileChange[] | undefined> {
    const [checkpoint, action] = [this.records.find(id), await this.ledger.action(id)];
    if (!checkpoint || !action) return undefined;
    const { changes, isBlind } = await this.#look(checkpoint, action, "unheard", DIGEST_ONLY);
    return isBlind ? undefined : changes;
  }

  /** Adds what is new to the journal. It may be repeated, after a kill or while the action goes on. */
  async record(id: string, ending: Ending, closes: boolean): Promise<Finished | undefined> {
    const { ledger, records } = this;
    const [checkpoint, action] = [records.find(id), await ledger.action(id)];
    if (!action || action.images !== "kept") return undefined;
    if (!checkpoint?.snapshot) {
      if (action.status !== "pending" && action.status !== "unknown") return undefined;
      const lost = corrected(action, undefined, [], [{ kind: "uncaptured", reason: "its checkpoint is gone" }]);
      await ledger.journal.extend({ ...lost, status: "committed" }, [], true);
      return undefined;
    }
    const { changes, hazards, isBlind } = await records.commitAfter(async () => {
      const result = await this.#look(checkpoint, action, ending, records.store);
      const snapshot = result.after && checkpoint.extent.top !== null && records.put(result.after, result.before);
      const write = () => {
        records.hold(id, result.changes);
        if (result.changes.length > 0) records.markRecorded(id);
        if (snapshot) records.cache(checkpoint.extent, snapshot);
      };
      return { result, write };
    });
    const earlier = (await ledger.journal.changesOf(id, Number.MAX_SAFE_INTEGER)) as FileChange[];
    const all = [...earlier, ...changes];
    const isEmpty = closes && all.length === 0 && !isBlind;
    const stays = action.status === "undone" ? changes.length === 0 : !closes || action.status === "partly-undone";
    // A recovery machine takes "committed" for word that it was applied.
    const wasInVain = isEmpty && (await ledger.machines.operation(id)) !== undefined;
    const measured = closes ? hazards : [...hazards, ...checkpoint.foreseen];
    const settled: Action = {
      ...corrected(action, checkpoint, all, measured),
      // Until it closes, what was foreseen says where more may come.
      ...(!closes && { effects: action.effects }),
      status: stays ? action.status : wasInVain ? "failed" : "committed",
      images: isEmpty ? "none" : "kept",
    };
    await ledger.journal.extend(settled, changes, closes);
    if (closes) records.store.commit(() => (isEmpty ? records.drop(id) : records.close(id)));
    return { action: id, changes: all.length, effects: settled.effects };
  }

  async #look(taken: Checkpoint, { run, effects }: Action, ending: Ending, sink: Sink) {
    const { records } = this;
    const checkpoint = { ...taken, extent: withEffects(taken.extent, effects) };
    const { extent, maxBytes, snapshot } = checkpoint;
    if (snapshot === null) return { changes: [], hazards: [] };
    try {
      const before = records.load(snapshot);
      const after = await records.scan({ extent, maxBytes, known: before, isSequel: true }, sink);
      const difference = new Difference(records.store, extent, before, after);
      const changed = difference.changed();
      const changes = await new Authorship(this.ledger, records, checkpoint, run).changesIn(
        difference,
        changed,
        ending,
      );
      return { before, after, changes, hazards: await difference.hazards(changed) };
    } catch (error) {
      if (!(error instanceof LostImage || error instanceof TooManyFiles)) throw error;
      const reason = error instanceof LostImage ? "its checkpoint is damaged" : "it left too many files to compare";
      return { changes: [], hazards: [{ kind: "uncaptured", reason } as const], isBlind: true };
    }
  }
}
