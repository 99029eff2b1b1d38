import type { SavedValues } from "../../../capture/postgres/images/before-state.ts";
import { type Change, measuredEffects } from "../../../capture/postgres/images/changes.ts";
import type { CatalogCounters } from "../../../capture/postgres/proof/proof.ts";
import type { CommitKeys } from "../../../ledger/recovery/machines.ts";
import type { Effect, Hazard } from "../../../oracle/effect.ts";
import { mayLoseData } from "../../../policy/builtins.ts";
import { type Decision, withHolds } from "../../../policy/verdict.ts";
import { HoldProgress } from "../../path/hold.ts";
import type { ApprovedAhead } from "./approved-ahead.ts";
import type { Classification, SavepointControl } from "../classify/types.ts";
import { Steps } from "./steps.ts";
import { Transcript } from "./transcript.ts";

const MOST_STATEMENTS_RECORDED = 100;
const ROW_OPERATIONS = new Set(["select", "insert", "update", "delete", "truncate"]);

export const leavesTransaction = ({ kind }: Hazard): boolean => kind === "outside" || kind === "unknown";

/** Of several effects of one kind on one object, a transaction is judged by the gravest. */
function gravity(effect: Effect): number {
  if (effect.opens || (mayLoseData(effect) && !effect.spared)) return 2;
  return effect.noWhere || effect.spared ? 1 : 0;
}

/** Whether a measured effect is spared, going by the statements that caused it. */
function sparedAs(told: readonly Effect[]): Pick<Effect, "spared" | "obstacle"> {
  const losses = told.filter(mayLoseData);
  const unspared = losses.find(({ spared }) => !spared);
  if (unspared) return unspared.obstacle ? { obstacle: unspared.obstacle } : {};
  return losses.length > 0 ? { spared: losses.some(({ spared }) => spared === "own") ? "own" : "empty" } : {};
}

/** What a person signed for before it ran: rules by id, hazards by reason, and how many of the writes. */
export interface Signed {
  approval: string;
  rules: string[];
  hazards: string[];
  writes: number;
  /** Some of those writes have been rolled back since, and the rest may mean something else without them. */
  rewound?: boolean;
}

export interface FinishedStep {
  /** False if its drill failed, so that a proof which was sent behind it has to be made again. */
  standsAsStored: Promise<boolean>;
}

export interface OpenStep {
  finish(): Promise<FinishedStep>;
}

/** What the gateway knows of the open transaction. */
export class Transaction {
  /** A statement that may write has run, so the transaction is proved before it commits. */
  written = false;
  /** Its end may put settings or definitions back. */
  endInvalidatesCache = false;
  /** It has captured a change of schema, and may have written since in ways that are not yet proved. */
  changedSchema = false;
  unproved = false;
  /** Its latest statements changed the schema, and their inverse has yet to be derived. */
  openStep: OpenStep | undefined;
  /** The catalog counters as earlier transactions, or the last change of schema, left them. */
  baseline: CatalogCounters | Promise<CatalogCounters> = {};
  /** Postgres's counts of written rows may still include an earlier transaction's. */
  staleCounters = false;
  /** It may have rolled back a savepoint or an exception block, whose writes stay in those counts. */
  hasSubtransactions = false;
  readonly steps = new Steps();
  /** Earlier steps are not judged. In the rehearsal of a script, they stand for transactions that have committed. */
  firstStep = 0;
  /** The routines that were read, and whose hazards are therefore known. */
  readonly vetted = new Set<number>();
  readonly warned = new Set<string>();
  /** Its undo might do something that a rollback cannot take back. */
  barsDrill = false;
  /** The verdicts on statements that were let run only to be held at the commit. */
  holds: Decision[] = [];
  signed: Signed | undefined;
  readonly holdProgress = new HoldProgress();
  approvedAhead: ApprovedAhead | undefined;
  /** Known once it is proved. */
  commitKeys: CommitKeys | undefined;
  readonly transcript = new Transcript();
  /** For each change of schema, the objects as it found them. */
  readonly definitions: string[][] = [];
  readonly savedValues: SavedValues[] = [];
  /** Those made since the first write, each with the number of writes before it. */
  readonly #savepoints: { name: string; writes: number }[] = [];
  readonly #statements: string[] = [];
  #unlisted = 0;
  readonly #effects = new Map<string, Effect>();
  readonly #hazards = new Map<string, Hazard>();

  get statements(): string[] {
    return this.#unlisted > 0 ? [...this.#statements, `-- and ${this.#unlisted} more`] : this.#statements;
  }

  /** What its statements were to write, as a key. */
  get pattern(): string {
    return [...this.#effects.keys()].join();
  }

  get hazards(): Hazard[] {
    return [...this.#hazards.values()];
  }

  /** Notes a write that has run. */
  add(text: string, classification: Classification, approved = false): void {
    this.list(text);
    this.foresee(classification, approved);
  }

  list(text: string): void {
    if (this.#statements.length < MOST_STATEMENTS_RECORDED) this.#statements.push(text);
    else this.#unlisted++;
  }

  /** All that a proof needs to know of a write, which may yet have to run. */
  foresee({ effects, hazards, routines }: Classification, approved = false): void {
    for (const effect of effects) {
      const id = `${effect.op} ${effect.subject}`;
      const earlier = this.#effects.get(id);
      if (!earlier || gravity(effect) >= gravity(earlier)) this.#effects.set(id, effect);
    }
    // An approved setval wrote no rows, so the undo of the others' cannot repeat it.
    const apart =
      approved && hazards.every(({ kind }) => kind === "outside") && effects.every(({ op }) => op === "select");
    this.addHazards(hazards, apart);
    for (const routine of routines) this.vetted.add(routine);
  }

  /** Gives the way back to what its statements have been seen to do so far. */
  remember(): () => void {
    const [effects, hazards, barsDrill] = [[...this.#effects], [...this.#hazards], this.barsDrill];
    return () => {
      this.#forget();
      for (const [id, effect] of effects) this.#effects.set(id, effect);
      for (const [id, hazard] of hazards) this.#hazards.set(id, hazard);
      this.barsDrill = barsDrill;
    };
  }

  /** From here on it is judged as a new transaction would be. */
  leaveBehind(): void {
    this.#forget();
    this.steps.cut();
    this.firstStep = this.steps.next;
  }

  #forget(): void {
    this.#effects.clear();
    this.#hazards.clear();
    this.barsDrill = false;
  }

  async finishStep(): Promise<void> {
    await (
      await this.finishStepAhead()
    )?.standsAsStored;
  }

  /** Does not wait for the step's drill. */
  finishStepAhead(): Promise<FinishedStep> | undefined {
    const open = this.openStep;
    this.openStep = undefined;
    return open?.finish();
  }

  hold(decision: Decision): void {
    this.holds = [withHolds(decision, this.holds)];
  }

  /** Notes a statement that ran on an approval, which covers the holds before it too. */
  sign(approval: string, { rules, hazards }: { rules: Decision["rules"]; hazards: Hazard[] }): void {
    this.holds = [];
    this.signed = {
      approval,
      rules: [...(this.signed?.rules ?? []), ...rules.map(({ id }) => id)],
      hazards: [...(this.signed?.hazards ?? []), ...hazards.map(({ reason }) => reason)],
      writes: this.transcript.length,
    };
  }

  /** Binds how far a rollback goes rather than the savepoint's name, which drivers make up anew. */
  follow({ kind, savepoint: name }: SavepointControl): void {
    if (kind === "savepoint") return void this.#savepoints.push({ name, writes: this.transcript.length });
    const index = this.#savepoints.findLastIndex((savepoint) => savepoint.name === name);
    if (kind === "release") return void this.#savepoints.splice(Math.max(index, 0));
    const kept = this.#savepoints[index]?.writes ?? 0;
    this.#savepoints.splice(index + 1);
    this.transcript.rollBackTo(kept);
    if (this.signed && kept < this.signed.writes) this.signed.rewound = true;
  }

  addHazards(hazards: readonly Hazard[], apartFromRows = false): void {
    this.barsDrill ||= !apartFromRows && hazards.some(leavesTransaction);
    for (const hazard of hazards) this.#hazards.set(hazard.reason, hazard);
  }

  /** The measured effects, with what only the statements could tell of them, and the effects that are not on rows. */
  effects(changes: readonly Change[], destroyed: readonly Effect[]): Effect[] {
    const predicted = [...this.#effects.values()];
    const measured = measuredEffects(changes).map((effect) => {
      const names = [effect.table, ...(effect.parents ?? [])];
      const named = predicted.filter(
        ({ op, table }) =>
          op !== "select" && names.some((name) => name?.name === table?.name && name?.schema === table?.schema),
      );
      if (named.length === 0) return { ...effect, indirect: true };
      const told = named.filter(({ op }) => op === effect.op);
      if (told.length === 0) return effect;
      const parents = [...(effect.parents ?? []), ...told.flatMap((statement) => statement.parents ?? [])];
      return {
        noWhere: told.some(({ noWhere }) => noWhere) || undefined,
        exempt: told.every(({ exempt }) => exempt) || undefined,
        ...sparedAs(told),
        ...effect,
        parents,
      };
    });
    // What was measured stands in for what was only foreseen, which a loop may not even have named.
    const isMeasured = ({ op, subject, dropsData }: Effect): boolean =>
      destroyed.some((effect) => (dropsData ? effect.dropsData : effect.op === op && effect.subject === subject));
    const foreseen = predicted.filter(
      (effect) => !ROW_OPERATIONS.has(effect.op) && !effect.exempt && !isMeasured(effect),
    );
    const described = destroyed.map((effect): Effect => {
      const told = predicted.filter(({ subject }) => subject === effect.subject);
      const loss = effect.rows === 0 ? { spared: "empty" as const } : sparedAs(told.filter(({ op }) => op === "drop"));
      return { ...effect, parents: told[0]?.parents, ...(effect.dropsData && loss) };
    });
    return [...measured, ...described, ...foreseen];
  }
}
