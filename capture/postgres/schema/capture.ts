import { awaitedLater } from "../../../base/promises.ts";
import type { Effect, Hazard } from "../../../oracle/effect.ts";
import type { SavedValues } from "../images/before-state.ts";
import { reasonNotToDrill, type Undrilled } from "./drill-locks.ts";
import type { Forecast } from "./forecast.ts";
import { columnsLeftOut, droppedDebris, extend, forget, tablesChanging } from "./partial-snapshot.ts";
import { differing, type Fingerprints, placeOf, qualifiedName, type Snapshot, tablesOf } from "./recipe.ts";
import { changedByOthers } from "./others-changes.ts";
import { Script } from "./script.ts";
import { changesAnything, type Inverse, inverseOf } from "./stored-inverse.ts";
import { names } from "./table-change.ts";
import { TAMPERED, type Task } from "./task.ts";
import { type Saved, type SavedBefore, type SaveJob, ValueRestoration } from "./values.ts";

export interface Captured {
  /** Null when nothing changed, or when there is none, and then `hazards` says why. */
  inverse: Inverse | null;
  changed: boolean;
  hazards: Hazard[];
  effects: Effect[];
  bytes: number;
  /** The lasting objects that it made, changed or dropped. */
  ids: string[];
  undrilled?: Undrilled;
  /** Its drill is on its way. All the above holds unless this gives what to take in its place. */
  drill?: Promise<Captured | undefined>;
}

/** An undo is trusted: its script has been judged once, and its result is checked anyway. */
type Author = { trusted: true } | ({ trusted: false } & Form);

/** What the text of a step's statements shows. */
export interface Form {
  isAlter: boolean;
  onlyAdds?: boolean;
  /** None of them is a grant, or runs code. */
  grantsNothing: boolean;
}

interface Begun extends Snapshot {
  tx: string;
  lineage: string;
  /** The server's own notes, which it needs again at the end. */
  watch: object | null;
  seesAllRows: boolean;
  /** From `belay.index_objections`. */
  objections: string[];
}

interface Ended extends Snapshot, Pick<Begun, "objections"> {
  ids: string[];
  unfollowed: string[];
  tampers: boolean;
  unexpected: string[];
  /** Routines that only share a name with one that it replaced. */
  namesakes: string[];
}

/** A statement that names all that it changes. */
interface NamedChange {
  /** As `belay.describe_addresses` takes them. */
  subjects: { op: "create" | "alter" | "drop" }[];
  /** The columns that it changes in the table that it alters. */
  columns: string[];
  isComment: boolean;
  isRenaming: boolean;
}

interface Drill {
  failure: string | null;
  fingerprints?: Fingerprints;
  bystanders?: Fingerprints;
  /** If it rewrote columns that the statement had left alone: the scope as it stands, with those columns. */
  disturbed?: Fingerprints | null;
  wrongValues?: string[];
}

/** Saves what one statement is about to destroy, and derives and drills its inverse once it has run. */
export class SchemaCapture {
  readonly #saved = new Map<number, SavedBefore>();
  /** What has to be gone at the end. */
  readonly #doomed: string[] = [];
  /** The names of the routines that it makes or replaces. */
  readonly #routines: object[] = [];
  #bytes = 0;
  #before!: Begun;
  #described: Promise<void>;
  #ended: Promise<Ended> | undefined;
  /** A table that was no longer as its statement's classification had found it. */
  #outdated: string | undefined;

  /** Calls go out without waiting for one another, wherever the next does not depend on the answer. */
  constructor(
    private readonly task: Task,
    private readonly step: number,
    private readonly forecast: Forecast,
  ) {
    const { scope, precautions, emptied, altered, leftAlone = [], watch } = forecast;
    const lock = [...precautions.map(({ table }) => table), ...emptied];
    const begun = task<Begun>("begin", { step, scope, lock, altered, leftAlone, watch });
    this.#described = awaitedLater(begun.then((before) => void (this.#before = before)));
  }

  static async begin(task: Task, step: number, forecast: Forecast): Promise<SchemaCapture> {
    const capture = new SchemaCapture(task, step, forecast);
    await capture.#described;
    await capture.#saveBefore();
    return capture;
  }

  /** Rejects with the first error of the calls that went ahead of the statement. */
  get described(): Promise<void> {
    return this.#described;
  }

  /** Before a statement that adds columns and rewrites no row, or that would replace a trigger if there were one. */
  addsTo(table: { name: string }, addition: { columnTypes?: string[]; newTrigger?: string }): void {
    const asked = this.task<Snapshot | null>("adds", { table, ...addition });
    this.#described = awaitedLater(
      this.#include(asked).then((found) => void (this.#outdated ??= found ? undefined : table.name)),
    );
  }

  /** Before such a statement. False if it could destroy values, or reach beyond what it names. */
  async alters(change: NamedChange): Promise<boolean> {
    const found = await this.#include(this.task<(Snapshot & { doomed: string[] }) | null>("alters", change));
    if (!found) return false;
    this.#doomed.push(...found.doomed);
    this.#routines.push(...change.subjects.filter(({ op }) => op === "create"));
    return true;
  }

  async #include<Found extends Snapshot>(asked: Promise<Found | null>): Promise<Found | null> {
    void awaitedLater(asked);
    await this.#described;
    const found = await asked;
    if (found) extend(this.#before, found);
    return found;
  }

  /** Once the last statement has been sent. */
  end(): Promise<Ended> {
    const watch = this.forecast.watch && this.#before.watch;
    return (this.#ended ??= awaitedLater(this.task<Ended>("end", { watch, routines: this.#routines })));
  }

  /** What the statement found, for an approval to be bound to. */
  get found(): { definitions: string[]; saved: SavedValues[] } {
    const tables = tablesOf(this.#before);
    return {
      definitions: Object.entries(this.#before.fingerprints)
        .map(([address, { digest }]) => `${address} ${digest}`)
        .toSorted(),
      saved: [...this.#saved.values()].map(({ table, save: columns }) => ({
        step: this.step,
        table,
        name: tables.get(table)?.name ?? "",
        columns,
      })),
    };
  }

  async finish(author: Author): Promise<Captured> {
    const ended = this.end();
    await this.#described;
    const [before, after, { forecast }] = [this.#before, await ended, this];
    const leftAlone = columnsLeftOut(before);
    forget(before, [...after.namesakes, ...droppedDebris(before, after)]);
    after.unexpected.push(...tablesChanging(leftAlone, after, before));
    const script = new Script();
    const values = await this.#restoreValues(script, after);
    const inverse = inverseOf(script, before, after, values);
    const failed = (kind: Hazard["kind"], reason: string): Captured => ({
      inverse: null,
      changed: true,
      hazards: [{ kind, reason }],
      effects: values.effects,
      bytes: this.#bytes,
      ids: after.ids,
    });

    if (after.tampers || forecast.watch?.tampers) return failed("forbidden", TAMPERED);
    const [objection] = [...before.objections, ...after.objections];
    if (objection) return failed("uncaptured", objection);
    if (values.unsaved.length > 0) {
      const cause = before.seesAllRows ? "could not be saved" : "can be saved only under READ COMMITTED";
      return failed("uncaptured", `the values that it destroyed in ${values.unsaved.join(", ")} ${cause}`);
    }
    if (after.unfollowed.length > 0)
      return failed("schema", `there is no inverse for what it changed in ${after.unfollowed.join(", ")}`);
    if (after.unexpected.length > 0) {
      return failed(
        "uncaptured",
        `it changed ${after.unexpected.join(", ")}, which its rehearsal had not, so nothing was saved of that`,
      );
    }
    const [shared = this.#outdated] = !author.trusted && author.grantsNothing ? changedByOthers(before, after) : [];
    if (shared) return failed("uncaptured", `someone else changed ${shared} at the same time; send it again`);
    const survivor = Object.values(after.fingerprints).find(({ id }) => this.#doomed.includes(id));
    if (survivor)
      return failed("uncaptured", `another object took the name of ${survivor.label} just before it was dropped`);
    if (values.superseded.length > 0) await this.task("void", { step: this.step, tables: values.superseded });
    const change = { before, after, script, inverse, savedBytes: this.#bytes, digests: values.checks.length };
    const undrilled = author.trusted ? undefined : await reasonNotToDrill(this.task, { ...change, ...author });
    const drill = author.trusted || undrilled ? undefined : this.#drill(inverse, after, values);
    const changed = changesAnything(inverse);
    const hazards: Hazard[] = undrilled && !undrilled.exact ? [{ kind: "unproven", reason: undrilled.reason }] : [];
    return {
      inverse: changed ? inverse : null,
      changed,
      hazards,
      effects: values.effects,
      bytes: this.#bytes,
      ids: after.ids,
      undrilled,
      drill: drill && awaitedLater(drill.then((failure) => (failure ? failed("schema", failure) : undefined))),
    };
  }

  #source(table: number): SaveJob["source"] {
    return { tx: this.#before.tx, step: this.step, table };
  }

  async #save(phase: "before" | "after", job: SaveJob): Promise<Saved> {
    const saved = await this.task<Saved>("save", { ...job, phase });
    this.#bytes += saved.bytes;
    return saved;
  }

  async #saveBefore(): Promise<void> {
    const tables = tablesOf(this.#before);
    // An older snapshot would miss rows that others have committed since, and that go all the same.
    for (const precaution of this.#before.seesAllRows ? this.forecast.precautions : []) {
      const table = tables.get(precaution.table);
      if (!table?.readable) continue;
      const { save, kept } = precaution;
      const job = { source: this.#source(table.oid), digests: [names(table.columns), ...(kept ? [kept] : [])] };
      const { digests } = await this.#save("before", save.length > 0 ? { ...job, names: save, orderedBy: kept } : job);
      const [whole = "", keptDigest = ""] = digests;
      this.#saved.set(table.oid, { ...precaution, whole, keptDigest });
    }
  }

  async #restoreValues(script: Script, after: Snapshot): Promise<ValueRestoration> {
    const values = new ValueRestoration({
      script,
      lineage: this.#before.lineage,
      source: (table) => this.#source(table),
      saveAfter: (job) => this.#save("after", job),
    });
    const earlier = new Map(this.#before.recipes.map((recipe) => [recipe.id, recipe]));
    const present = tablesOf(after);
    for (const now of after.recipes) {
      const was = earlier.get(now.id);
      if (!now.shape) continue;
      await (was?.shape ? values.kept(was.shape, now, this.#saved.get(was.shape.oid)) : values.created(now.shape));
      if (was && now.bound && !was.bound) await values.attached(now.shape);
    }
    const tables = [...present.values()].map(({ name }) => name);
    for (const [oid, was] of tablesOf(this.#before)) {
      const now = after.recipes.find(({ shape }) => shape?.oid === oid);
      if (now) values.guardDescendants(was, now, tables);
      else values.dropped(was, this.#saved.get(oid));
    }
    return values;
  }

  /** Returns why the inverse does not bring back the before-state, if it does not. */
  async #drill(
    { beforeRows, afterRows }: Inverse,
    after: Snapshot,
    values: ValueRestoration,
  ): Promise<string | undefined> {
    const files = new Map(after.recipes.map(({ id, file }) => [id, file]));
    const positions = this.#before.recipes
      .filter(({ id, position, file }) => position && files.get(id) !== file)
      .map((recipe) => ({ name: qualifiedName(recipe), digest: recipe.position }));
    const scope = [...this.#before.recipes, ...after.recipes].map(({ id }) => id);
    const leftAlone = columnsLeftOut(this.#before);
    const drill = await this.task<Drill>("drill", {
      step: this.step,
      leftAlone: [...leftAlone.values()],
      beforeRows,
      afterRows,
      scope,
      checks: [...values.checks, ...positions],
    });

    const disturbed = Object.entries(drill.disturbed ?? {}).filter(([, one]) => leftAlone.has(placeOf(one)));
    const wanted = { ...drill.bystanders, ...Object.fromEntries(disturbed), ...this.#before.fingerprints };
    const found = drill.fingerprints ?? wanted;
    const wrong = Object.values({ ...differing(wanted, found), ...differing(found, wanted) }).map(({ label }) => label);
    const named =
      wrong.length > 0 &&
      `its undo cannot rebuild ${wrong.slice(0, 3).join(", ")}${wrong.length > 3 ? ` and ${wrong.length - 3} more` : ""}`;
    if (drill.failure) return `${named || "its undo failed"}: ${drill.failure}`;
    if (named) return named;
    return drill.wrongValues?.[0] && `its undo does not bring back the contents of ${drill.wrongValues.join(", ")}`;
  }
}
