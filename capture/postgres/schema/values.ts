import type { Effect } from "../../../oracle/effect.ts";
import type { ColumnShape, Recipe, TableShape } from "./recipe.ts";
import { type Item, routineCall, type Script } from "./script.ts";
import { compareTables, isSameColumn, layoutOf, names, type Precaution, type TableChange } from "./table-change.ts";

export interface SaveJob {
  source: { tx: string; step: number; table: number };
  names?: string[];
  orderedBy?: string[];
  hashed?: string[];
  /** Lists of columns to take a digest of. */
  digests: string[][];
  compare?: { name: string; before: number; after: number; was: string; is: string }[];
}

export interface Saved {
  bytes: number;
  /** Each is "row count:sum of hashes". */
  digests: string[];
  /** The retyped columns in which some value reads differently now. */
  changed: { name: string; reinterpreted: boolean }[];
}

export interface SavedBefore extends Precaution {
  whole: string;
  keptDigest: string;
}

export interface ValuesContext {
  script: Script;
  lineage: string;
  source(table: number): SaveJob["source"];
  saveAfter(job: SaveJob): Promise<Saved>;
}

const rowCount = (digest: string): number => Number.parseInt(digest);
const slotOf = (saved: readonly string[], name: string): number => saved.indexOf(name) + 1;

/** The half of an inverse that is about stored values: putting back the old, and not destroying other people's new. */
export class ValueRestoration {
  /** Run before the real undo. Each raises an error if someone else's work is in the way. */
  readonly guards: Item[] = [];
  /** What the drill must find afterwards. */
  readonly checks: { name: string; names: string[]; digest: string }[] = [];
  /** Tables whose images from this statement are superseded. */
  readonly superseded: number[] = [];
  /** By present name, what an undo has to save for the sake of a redo. Null is the whole table. */
  readonly undoLoses: Record<string, { columns: string[]; whole: boolean } | null> = {};
  readonly lossy = new Set<string>();
  readonly effects: Effect[] = [];
  /** Tables that lost values of which there is no copy. */
  readonly unsaved: string[] = [];

  constructor(private readonly context: ValuesContext) {}

  async created(table: TableShape): Promise<void> {
    if (table.kind !== "r") return;
    if (!table.readable) return void this.unsaved.push(table.name);
    await this.#guardRows(table);
    this.undoLoses[table.name] = null;
  }

  dropped(was: TableShape, saved: SavedBefore | undefined): void {
    if (was.kind !== "r") return;
    this.superseded.push(was.oid);
    if (!saved) return void this.unsaved.push(was.name);
    this.#check(was, saved);
    this.#restoreWhole(was, saved);
    this.#noteReturn(was, was.columns);
    this.#destroyed(was, `table ${was.schema}.${was.table}`, saved);
  }

  async kept(was: TableShape, now: Recipe, saved: SavedBefore | undefined): Promise<void> {
    const is = now.shape ?? was;
    if (was.kind !== "r") return;
    if (saved) this.#check(was, saved);
    const change = compareTables(was, is, saved?.kept);
    const { lost, gained, kept, obscured, written } = change;
    const isAt = (column: ColumnShape): ColumnShape | undefined => is.columns.find((now) => isSameColumn(column, now));
    const dropped = was.columns.filter((column) => !isAt(column));
    this.#noteReturn(was, dropped);
    if (layoutOf(was) !== layoutOf(is) || obscured || dropped.length > 0) {
      const retyped = kept.flatMap(([before, after]) => (before.typeId === after.typeId ? [] : after));
      // Any way back but dropping new columns may rewrite the table.
      const whole = obscured || retyped.length > 0 || dropped.length > 0;
      this.undoLoses[is.name] = { columns: names([...gained, ...retyped]), whole };
    }
    if (!obscured && lost.length === 0) return this.#guardAdded(was, now, change, false);

    this.superseded.push(was.oid);
    if (!saved || lost.some(({ name }) => !saved.save.includes(name))) return void this.unsaved.push(was.name);
    for (const { name } of lost.filter((column) => !isAt(column)))
      this.#destroyed(was, `column ${name} of table ${was.schema}.${was.table}`, saved);

    const keptNow = kept.map(([, column]) => column.name);
    const { digests } = await this.context.saveAfter({
      source: this.context.source(is.oid),
      digests: [keptNow, names(is.columns)],
    });
    const sameRows = digests[0] === saved.keptDigest && saved.kept?.length === kept.length;
    // Rows that were moved about can be paired up again only by a key that the statement left alone.
    if (sameRows && !(written && lost.some(({ name }) => was.key.includes(name)))) {
      return lost.length > 0 ? this.#restoreColumns(was, now, change, saved) : this.#guardAdded(was, now, change, true);
    }

    if (saved.save.length < lost.length + kept.length) return void this.unsaved.push(was.name);
    this.guards.push({ sql: routineCall("expect_rows", is.name, names(is.columns), digests[1]) });
    this.#replaceRows(was, is, change, saved);
  }

  /** Last, once it is known which columns' values were converted. `tables` are all that the statement touched. */
  guardDescendants(was: TableShape, now: Recipe, tables: string[]): void {
    for (const { number, name, inherited, generated } of now.shape?.columns ?? []) {
      const earlier = was.columns.find((column) => column.number === number);
      if (inherited || generated || (earlier && !this.lossy.has(earlier.name))) continue;
      const filler = earlier ? null : now.columns?.[number]?.filler.value;
      this.guards.push({ sql: routineCall("expect_unwritten_below", now.shape?.name, name, filler, tables) });
    }
  }

  /** Detaching it again would take others' rows out of the parent that they were written to. */
  async attached(table: TableShape): Promise<void> {
    if (table.kind === "r" && table.readable) await this.#guardRows(table);
  }

  async #guardRows({ oid, name, columns }: TableShape): Promise<void> {
    const { digests } = await this.context.saveAfter({ source: this.context.source(oid), digests: [names(columns)] });
    this.guards.push({ sql: routineCall("expect_rows", name, names(columns), digests[0]) });
  }

  #replaceRows(was: TableShape, is: TableShape, { lost }: TableChange, saved: SavedBefore): void {
    const { script } = this.context;
    if (was.key.length === 0 || was.key.some((name) => !saved.save.includes(name) || names(lost).includes(name))) {
      script.add("clear", routineCall("clear_rows", is.name), `empty ${is.name}`);
      return this.#restoreWhole(was, saved, "late columns");
    }
    for (const { name } of lost) this.lossy.add(name);
    const rows = [was.name, this.context.source(was.oid), saved.save, was.key];
    script.add("data", routineCall("merge_rows", ...rows), `put back the ${rowCount(saved.whole)} rows of ${was.name}`);
    script.add("prune", routineCall("prune_rows", ...rows), `remove the other rows of ${was.name}`);
  }

  #check({ name, columns }: TableShape, { whole }: SavedBefore): void {
    this.checks.push({ name, names: names(columns), digest: whole });
  }

  #destroyed({ schema, table }: TableShape, subject: string, { whole }: SavedBefore): void {
    const rows = rowCount(whole);
    const exempt = (rows === 0 && subject.startsWith("column")) || undefined;
    this.effects.push({
      tool: "sql",
      op: "drop",
      subject,
      table: { schema, name: table },
      rows,
      dropsData: true,
      exempt,
    });
  }

  #noteReturn({ name, oid }: TableShape, columns: ColumnShape[]): void {
    const numbers = Object.fromEntries(columns.map((column) => [column.name, column.number]));
    if (columns.length > 0)
      this.context.script.add("arm", routineCall("note_return", name, this.context.lineage, oid, numbers), "");
  }

  #restoreWhole({ name, oid }: TableShape, saved: SavedBefore, stage: "data" | "late columns" = "data"): void {
    const sql = routineCall("restore_rows", name, this.context.source(oid), saved.save);
    if (rowCount(saved.whole) > 0)
      this.context.script.add(stage, sql, `put back ${rowCount(saved.whole)} rows of ${name}`);
  }

  /** `filled` means that the statement gave rows values of their own, so those have to be remembered. */
  async #guardAdded(
    was: TableShape,
    now: Recipe,
    { gained }: TableChange,
    filled: boolean,
    savedAfter?: string[],
  ): Promise<void> {
    const { oid, name: table } = now.shape ?? was;
    const added = gained.filter(({ number }) => !was.columns.some((column) => column.number === number));
    if (added.length === 0) return;
    const source = this.context.source(oid);
    if (filled && !savedAfter) await this.context.saveAfter({ source, names: names(added), digests: [] });
    for (const { number, name } of added) {
      const slot = filled ? slotOf(savedAfter ?? names(added), name) : null;
      this.guards.push({
        sql: routineCall("expect_unwritten", table, name, now.columns?.[number]?.filler.value, source, slot),
      });
    }
  }

  async #restoreColumns(was: TableShape, now: Recipe, change: TableChange, saved: SavedBefore): Promise<void> {
    const is = now.shape ?? was;
    const pairs = was.columns.flatMap((before) =>
      is.columns.filter(({ number }) => number === before.number).map((after) => ({ before, after })),
    );
    const keyPairs = pairs.filter(({ after }) => is.key.includes(after.name));
    const keyed = is.key.length > 0 && keyPairs.length === is.key.length;
    const matched = keyed ? keyPairs : pairs.filter(({ after }) => !after.generated);
    const savedAfter = [...new Set([...matched.map(({ after }) => after.name), ...names(change.gained)])];

    const lost = change.lost.map(({ name, number, type }) => {
      const after = pairs.find(({ before }) => before.number === number)?.after;
      return {
        name,
        before: slotOf(saved.save, name),
        after: after && slotOf(savedAfter, after.name),
        was: type,
        is: after?.type ?? type,
      };
    });
    const source = this.context.source(was.oid);
    const compare = lost.flatMap(({ after, ...slots }) => (after ? [{ ...slots, after }] : []));
    const orderedBy = change.kept.map(([, column]) => column.name);
    const others = change.kept.filter(([, after]) => keyed && !is.key.includes(after.name));
    const hashed = others.map(([, after]) => after.name);
    const { changed } = await this.context.saveAfter({
      source,
      names: savedAfter,
      hashed,
      orderedBy,
      digests: [],
      compare,
    });
    for (const { name } of changed) {
      this.lossy.add(name);
      const subject = `column ${name} of table ${was.schema}.${was.table}`;
      this.effects.push({
        tool: "sql",
        op: "alter",
        subject,
        table: { schema: was.schema, name: was.table },
        rows: rowCount(saved.whole),
      });
    }
    await this.#guardAdded(was, now, change, true, savedAfter);

    const restored = lost.flatMap(({ name, before, after }) => {
      const altered = changed.find((column) => column.name === name);
      return !after || altered ? { name, before, after, ...altered } : [];
    });
    if (restored.length === 0 || rowCount(saved.whole) === 0) return;
    const sql = routineCall(
      "restore_columns",
      was.name,
      source,
      matched.map(({ before }) => before.name),
      keyed,
      others.map(([before]) => before.name),
      restored,
    );
    this.context.script.add(
      "data",
      sql,
      `put back the values of ${restored.map(({ name }) => name).join(", ")} in ${was.name}`,
    );
  }
}
