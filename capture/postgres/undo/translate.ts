// Reading images that were taken before someone's migration as rows of the table as it is now.
import type { Column, ColumnMap, Layout, LiveColumn, LiveTable, Lost } from "../images/layout.ts";
import type { Row } from "../images/row-text.ts";

/** An element of an array's text. The bounds that may come first hold no brace or comma, but end in "=". */
const ELEMENT = /"(?:[^"\\]|\\.)*"|(?<=[{,])[^{},"]+/gs;

/** From each label that has been renamed to its present one. OIDs mean nothing after a restore. */
function renamedLabels(layout: Layout, old: Column | undefined, live: Column): Map<string, string> {
  const labels = layout.oid === null ? [] : Object.entries(old?.labels ?? {});
  return new Map(
    labels.flatMap(([oid, was]) => {
      const is = live.labels?.[oid] ?? was;
      return is === was ? [] : [[was, is]];
    }),
  );
}

function relabel(value: string, column: LiveColumn, renamed: ReadonlyMap<string, string>): string {
  if (column.enum === "value") return renamed.get(value) ?? value;
  return value.replaceAll(ELEMENT, (element) => {
    const label = element.startsWith('"') ? element.slice(1, -1).replaceAll(/\\(.)/gs, "$1") : element;
    const is = element === "NULL" ? undefined : renamed.get(label);
    return is === undefined ? element : `"${is.replaceAll(/["\\]/g, "\\$&")}"`;
  });
}

/** A type that was only renamed has another name too, but the same labels. */
const changedType = (old: Column, live: Column): boolean =>
  old.type !== live.type && !Object.keys(old.labels ?? {}).some((oid) => live.labels?.[oid] !== undefined);

interface Conversion {
  column: LiveColumn;
  /** A clause for a person. */
  change: string;
}

export class Translation {
  /** The columns that were altered, in a table that was rewritten. Postgres does not record whether there was a USING clause. */
  readonly converted: Conversion[];
  readonly #columns: { live: LiveColumn; old?: Column; place?: number; renamed: Map<string, string> }[];

  constructor(
    readonly layout: Layout,
    private readonly table: LiveTable,
    readonly map: ColumnMap,
  ) {
    this.#columns = table.columns.map((live, index) => {
      const old = layout.columns[map[index] ?? -1];
      return { live, old, place: map[index], renamed: renamedLabels(layout, old, live) };
    });
    this.converted = this.#converted();
  }

  get obstacle(): Lost | undefined {
    const reshaped = this.#columns.find(
      ({ live, old }) =>
        this.layout.oid !== null && old?.attributes && live.attributes && old.attributes !== live.attributes,
    );
    if (reshaped) return { lost: `the attributes of a composite type in column ${reshaped.live.name} have changed` };
    const nested = this.#columns.find(({ live, renamed }) => renamed.size > 0 && live.enum === null);
    return (
      nested && { lost: `a label was renamed in an enum that column ${nested.live.name} holds inside another type` }
    );
  }

  /** Whether the images can be read as the live table's rows as they are. */
  get isNeedless(): boolean {
    return (
      this.layout.columns.length === this.#columns.length &&
      this.#columns.every(
        ({ live, old, place, renamed }, index) => place === index && old?.type === live.type && renamed.size === 0,
      )
    );
  }

  #converted(): Conversion[] {
    const isSameTable = this.layout.oid === this.table.oid;
    if (isSameTable && this.layout.filenode === this.table.filenode) return [];
    return this.#columns.flatMap(({ live: column, old }) => {
      if (!old || column.generated) return [];
      const isAltered = isSameTable && old.version && column.version ? old.version !== column.version : undefined;
      if (isAltered !== false && changedType(old, column))
        return [{ column, change: `${column.name} went from ${old.type} to ${column.type} since` }];
      return isAltered ? [{ column, change: `${column.name} was altered since, and its table rewritten` }] : [];
    });
  }

  /** What the images call the live table's column. */
  formerName(column: number): string | undefined {
    return this.#columns[column]?.old?.name;
  }

  /** The digests of an image's omitted values, at their columns' present places. Null if those have all been dropped. */
  moveOmitted(digests: Row): Row | null {
    const moved = this.#columns.map(({ place }) => digests[place ?? -1] ?? null);
    return moved.some((digest) => digest !== null) ? moved : null;
  }

  apply(row: Row): Row {
    return this.#columns.map(({ live, place, renamed }) => {
      const value = place === undefined ? live.filler.value : (row[place] ?? null);
      return value === null || renamed.size === 0 ? value : relabel(value, live, renamed);
    });
  }
}
