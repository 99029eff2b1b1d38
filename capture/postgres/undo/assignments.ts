// What other runs have assigned since. Only for their writes does Belay know that a new value was no delta.
import { loadLayouts, mapColumns } from "../images/layout.ts";
import { parseImage, type Row } from "../images/row-text.ts";
import { batchesOf } from "../query.ts";
import { takesDeltas } from "./delta.ts";
import { Translation } from "./translate.ts";
import type { Target, Undo } from "./workspace.ts";

interface LaterWrite {
  at: number;
  layout: string;
  deltas: string[] | null;
  old_row: string | null;
  new_row: string;
}

export class Assignments {
  /** By cell, when it was last assigned. Read only once a delta turns out to have later writes on it. */
  #cells: Promise<Map<string, number>> | undefined;
  readonly #keyPlaces: number[];

  constructor(
    private readonly undo: Undo,
    private readonly target: Target,
  ) {
    this.#keyPlaces = target.key.map((name) => target.columns.findIndex((column) => column.name === name));
  }

  async wasAssigned(row: Row, column: number, since: number): Promise<boolean> {
    const cells = await (this.#cells ??= this.#load());
    return (cells.get(this.#cell(row, column)) ?? 0) > since;
  }

  #cell(row: Row, column: number): string {
    return JSON.stringify([column, ...this.#keyPlaces.map((place) => row[place])]);
  }

  async #translationOf(id: string): Promise<Translation | undefined> {
    const [layout] = await loadLayouts(this.undo.client, [id]);
    const map = layout && mapColumns(layout, this.target);
    return layout && map && !("lost" in map) ? new Translation(layout, this.target, map) : undefined;
  }

  async #load(): Promise<Map<string, number>> {
    const cells = new Map<string, number>();
    const translations = new Map<string, Translation | undefined>();
    const amounts = this.target.columns.flatMap((column, index) => (takesDeltas(column) ? [index] : []));
    for await (const writes of batchesOf<LaterWrite>(this.undo.client, "undo/later-writes", this.target.oid)) {
      for (const { at, layout, deltas, old_row, new_row } of writes) {
        if (!translations.has(layout)) translations.set(layout, await this.#translationOf(layout));
        const translation = translations.get(layout);
        const [before, after] = [old_row, new_row].map(parseImage).map((row) => row && translation?.apply(row));
        if (!after) continue;
        for (const column of amounts) {
          const isDelta = deltas?.includes(translation?.formerName(column) ?? "");
          if (before && (isDelta || before[column] === after[column])) continue;
          const cell = this.#cell(after, column);
          cells.set(cell, Math.max(at, cells.get(cell) ?? 0));
        }
      }
    }
    return cells;
  }
}
