// A dry run of actions that changed the schema. It goes through them in the order of ../sequence.ts, and only reads
// the user's tables: definitions are checked in the catalog, and whatever rows decide is tried on copies.
import pg from "pg";
import type { Conflict, UndoPlan } from "../../../undo-plan.ts";
import { attempt, call, rowsOf, run } from "../../query.ts";
import type { Place } from "../gather.ts";
import { lockRoom } from "../lock-table.ts";
import { withOpenKeys } from "../open-keys.ts";
import { joinPlans, planOf } from "../plan.ts";
import { planOfStep, type SchemaStep, settleSchemaStep } from "../schema-step.ts";
import { StaleViews } from "../stale-views.ts";
import { planGroups, type TableGroup, tableGroups } from "../table-groups.ts";
import type { Choice, Target } from "../workspace.ts";
import { Copies, copyOf, findTables } from "./copies.ts";
import { type Changed, Definitions, type Lifted, liftedBy, type Verdict, whyUnseen } from "./definitions.ts";
import { gapNote, type Statement, StatementReader, type StepStatements } from "./statements.ts";
import { Trial } from "./trial.ts";

/** Plans the rows that were written `after` a place, or else all of them, and leaves the moves in the workspace. */
export type RowPlanner = (
  choice: Choice,
  lifted: Lifted[],
  after?: Place,
) => Promise<{ plan: UndoPlan; moving: Target[] }>;

interface Step extends SchemaStep {
  /** How many changes came later. */
  index: number;
  verdict: Verdict;
  statements?: StepStatements;
  changed: Changed;
  lifted?: Lifted[];
}

interface RowWrite {
  identity: number;
  name: string;
  /** Null where the table is gone. */
  oid: number | null;
  /** How many schema changes came later, and whether it was part of the next. */
  later: number;
  within: boolean;
}

/** The undo's moments in order: the rows before each step are even, and those within it odd. */
const momentOf = ({ later, within }: RowWrite): number => 2 * later + Number(within);

const allOf = ({ statements }: Step): Statement[] => Object.values(statements ?? {}).flat();
const isDue = ({ verdict }: Step): boolean => !verdict.isAlreadyUndone && verdict.conflicts.length === 0;

async function checkDefinitions(choice: Choice, steps: SchemaStep[]): Promise<Step[]> {
  const definitions = new Definitions(choice);
  const reader = new StatementReader();
  const checked: Step[] = [];
  for (const [index, step] of steps.entries()) {
    let statements: StepStatements | undefined;
    const verdict = await definitions.check(step.inverse, () => (statements = reader.read(step.inverse)));
    if (verdict.doubt) statements ??= reader.read(step.inverse);
    checked.push({ ...step, index, verdict, statements, changed: definitions.changedBy(step.inverse) });
    const isSkipped = verdict.conflicts.length > 0 && choice.request.onConflict === "skip";
    if (!verdict.isAlreadyUndone && !isSkipped) definitions.undone(step.inverse);
  }
  return checked;
}

class Rehearsal {
  /** What stops a stretch of rows, and may not show in the sum of them. */
  readonly rowConflicts: Conflict[] = [];
  /** The writes that can be planned as things stand, and those that a later change of their table hides. */
  readonly #planned: RowWrite[];
  readonly #hidden: RowWrite[];
  /** The moment up to which the copies have the undo's rows. */
  #reached = -1;
  /** The foreign keys that cannot be judged, by the tables whose rows are not planned. */
  readonly #unjudged = new Map<string, Lifted[]>();

  constructor(
    private readonly group: TableGroup,
    private readonly steps: Step[],
    writes: RowWrite[],
    private readonly trial: Trial,
    private readonly planRows: RowPlanner,
  ) {
    const isHidden = ({ identity, later }: RowWrite) =>
      steps.slice(0, later).some(({ inverse }) => inverse.tables.includes(identity));
    this.#planned = writes.filter((write) => !isHidden(write));
    this.#hidden = writes.filter(isHidden);
  }

  private get choice(): Choice {
    return this.group.choice;
  }

  get notes(): string[] {
    const unplanned = this.#hidden.map(
      ({ name }) =>
        `a dry run leaves out the rows that were written to ${name} before it was dropped or reshaped, and checks none of its foreign keys`,
    );
    return [...this.trial.notes, ...unplanned];
  }

  /** Adds to the steps' conflicts, and returns the plan for all the rows. */
  async run(): Promise<UndoPlan> {
    const { client, request } = this.choice;
    const stops = (step: Step) => planOfStep(this.choice, step, step.verdict.conflicts).blocked;
    const due = this.steps.some(stops) ? [] : this.steps.filter(isDue);
    await this.trial.prepare(
      due.flatMap((step) =>
        allOf(step).filter(
          (one) => this.#isOwn(one) && (one.kind !== "guard" || !(this.#overwrites || this.#canRead(step, one))),
        ),
      ),
    );
    await call(client, "set_note", "overwrite", this.#overwrites ? "yes" : null);
    const watched = new Set([...this.trial.copies.oids, ...(await this.#lifted()).map(({ relation }) => relation)]);

    for (const step of due) {
      await this.#takeBackRows(2 * step.index, step, watched);
      if (allOf(step).some((one) => this.#concerns(one))) {
        await client.query("savepoint schema_step");
        step.verdict.conflicts = await this.#tryStep(step, watched);
        await client.query(`${isDue(step) ? "" : "rollback to schema_step;"} release schema_step`);
      }
      if (stops(step)) break;
      this.#loseHiddenRows(step);
    }

    await run(client, "undo/clear-workspace");
    const { plan, moving } = await this.planRows(this.choice, await this.#lifted());
    if (!plan.blocked && !this.steps.some(stops)) await this.#moveCopies(Infinity, moving);
    const conflicts = plan.blocked && request.onConflict !== "skip" ? [] : this.rowConflicts;
    return joinPlans(plan, planOf({ ...this.choice, obstacles: conflicts }));
  }

  get #overwrites(): boolean {
    return this.choice.request.onConflict === "overwrite";
  }

  /** Each statement is one group's to judge. */
  #isOwn({ tables }: Statement): boolean {
    const oid = tables.map((table) => this.trial.copies.oidOf(table)).find(Boolean);
    return oid ? this.group.tables.has(oid) : this.group.isFirst;
  }

  /** A copy has to follow the other groups' statements too. */
  #concerns(statement: Statement): boolean {
    const { copies } = this.trial;
    const { kind, tables } = statement;
    if (this.#isOwn(statement)) return true;
    if (tables.length === 0) return kind === "reshape" && copies.oids.size > 0;
    return kind !== "guard" && kind !== "reference" && tables.some((table) => copies.has(copies.nameOf(table)));
  }

  /** By the steps before that one. A step that stops the undo counts, so that its rows are not blamed as well. */
  async #lifted(before = Infinity): Promise<Lifted[]> {
    const { client, request } = this.choice;
    const undone = this.steps.filter((step) => step.index < before && (isDue(step) || request.onConflict !== "skip"));
    const replaced = undone.flatMap(allOf).flatMap(({ removesRows, tables }) => (removesRows ? tables : []));
    const unsettled = [
      ...this.group.apart,
      ...this.#hidden.flatMap(({ oid }) => oid ?? []),
      ...replaced.flatMap((table) => this.trial.copies.oidOf(table) ?? []),
    ];
    for (const step of undone) step.lifted ??= await liftedBy(client, step.changed);
    const unjudged = this.#unjudged.get(unsettled.join()) ?? (await liftedBy(client, { unsettled }));
    this.#unjudged.set(unsettled.join(), unjudged);
    return [...undone.flatMap(({ lifted = [] }) => lifted), ...unjudged];
  }

  #writtenUpTo(moment: number, since = -1): number[] {
    const writes = this.#planned.filter((write) => momentOf(write) > since && momentOf(write) <= moment);
    return [...new Set(writes.flatMap(({ oid }) => (oid && this.group.tables.has(oid) ? oid : [])))];
  }

  /** Whether a guard finds the table itself as the undo will. */
  #canRead({ index }: Step, { isFirst, tables }: Statement): boolean {
    const written = this.#writtenUpTo(2 * index);
    return isFirst === true && !tables.some((table) => written.includes(this.trial.copies.oidOf(table) ?? 0));
  }

  async #moveCopies(moment: number, moving: Target[]): Promise<void> {
    const unfilled = moving.filter((target) => target.unfilled.length > 0).map(({ oid }) => oid);
    this.rowConflicts.push(...(await this.trial.moveRows(this.#writtenUpTo(moment, this.#reached), unfilled)));
    this.#reached = moment;
  }

  async #takeBackRows(moment: number, after: Place, watched: ReadonlySet<number>): Promise<void> {
    const written = this.#writtenUpTo(moment, this.#reached);
    if (!written.some((oid) => watched.has(oid))) return;
    await run(this.choice.client, "undo/clear-workspace");
    const { plan, moving } = await this.planRows(this.choice, await this.#lifted(Math.ceil(moment / 2)), after);
    if (!plan.blocked) return this.#moveCopies(moment, moving);
    if (this.rowConflicts.length === 0) this.rowConflicts.push(...plan.conflicts);
    this.trial.copies.spoil(written.map(copyOf), "the rows that are taken back before it are in conflict");
  }

  async #tryStep(step: Step, watched: ReadonlySet<number>): Promise<Conflict[]> {
    const { trial } = this;
    const part = (name: keyof StepStatements) => step.statements?.[name].filter((one) => this.#concerns(one)) ?? [];
    const [guards, beforeRows, afterRows] = [part("guards"), part("beforeRows"), part("afterRows")];
    const isSearch = ({ kind }: Statement) => kind === "search";
    await trial.foresee(afterRows);
    for (const guard of this.#overwrites ? [] : [...guards, ...[...beforeRows, ...afterRows].filter(isSearch)]) {
      const isNext =
        step.index === 0 && (guards.includes(guard) || !this.#planned.some((write) => momentOf(write) === 0));
      const found =
        isSearch(guard) || this.#canRead(step, guard)
          ? await trial.read(guard, !isSearch(guard) || isNext)
          : trial.conflictsOf(await trial.run([guard]));
      if (found.length > 0) return found;
    }

    const waiting = await trial.run(beforeRows.filter((statement) => !isSearch(statement)));
    if (!step.implied) await this.#takeBackRows(2 * step.index + 1, { tx: step.tx, step: step.step - 1 }, watched);
    return trial.conflictsOf(await trial.run([...waiting.keys(), ...afterRows.filter((one) => !isSearch(one))]));
  }

  /** From here on, the copies of the tables that this step reshaped lack the undo of their earlier rows. */
  #loseHiddenRows(step: Step): void {
    const { copies } = this.trial;
    const madeAgain = allOf(step).flatMap(({ tables }) => tables.filter(({ live }) => !live));
    for (const { identity, name, oid } of this.#hidden) {
      if (!step.inverse.tables.includes(identity)) continue;
      const lost = oid ? [copyOf(oid)] : madeAgain.map((table) => copies.nameOf(table));
      copies.spoil(lost, `it leaves out the earlier rows of ${name}`);
    }
  }
}

async function rehearse(choice: Choice, steps: Step[], planRows: RowPlanner): Promise<UndoPlan> {
  const { client } = choice;
  const outcome = await attempt(client, async () => {
    const places = [steps.map(({ tx }) => tx), steps.map(({ step }) => step)];
    const writes = await rowsOf<RowWrite>(client, "undo/schema-preview/row-writes", ...places);
    const named = steps.flatMap(allOf).flatMap(({ tables }) => tables);
    const found = await findTables(client, named);
    const oids = named.flatMap(({ live = "" }) => found.get(live) ?? []);
    const room = await lockRoom(client, Infinity);
    // A pending check would keep a copy from being altered.
    await client.query("set constraints all immediate");
    return planGroups(await tableGroups(choice, oids), async (group) => {
      const copies = new Copies(client, found, group, Math.max(room - group.locks, 0));
      const rehearsal = new Rehearsal(group, steps, writes, new Trial(client, copies), planRows);
      const plan = await rehearsal.run();
      return { ...plan, notes: [...plan.notes, ...rehearsal.notes] };
    });
  });
  if (!(outcome instanceof pg.DatabaseError)) return outcome;
  const reason = whyUnseen(outcome);
  for (const { verdict } of steps) verdict.doubt = reason;
  return { ...planOf(choice), notes: [`a dry run could not plan the rows: ${reason}`] };
}

/** `steps` come latest first. */
export async function previewInSequence(choice: Choice, steps: SchemaStep[], planRows: RowPlanner): Promise<UndoPlan> {
  const { client, request } = choice;
  const stale = new StaleViews(choice);
  const checked = await checkDefinitions(choice, withOpenKeys(await stale.takeFrom(steps)));
  let plan = request.definitionsOnly
    ? await planGroups(await tableGroups(choice), async (group) => (await planRows(group.choice, [])).plan)
    : await rehearse(choice, checked, planRows);
  for (const step of checked) {
    const { isAlreadyUndone, conflicts, doubt } = step.verdict;
    if (conflicts.length === 0) await settleSchemaStep(client, step);
    if (conflicts.length === 0) await stale.add(step.inverse.refreshes);
    if (isAlreadyUndone) continue;
    const own = planOfStep(choice, step, conflicts);
    const shown = [...step.inverse.beforeRows, ...step.inverse.afterRows].flat().filter((item) => item.shown !== "");
    if (doubt) own.notes.push(...shown.map((item) => gapNote(item, doubt)));
    plan = joinPlans(plan, conflicts.length > 0 && !own.blocked ? { ...own, schema: [], notes: [] } : own);
  }
  return joinPlans(plan, stale.plan);
}
