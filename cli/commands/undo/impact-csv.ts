import { randomUUID } from "node:crypto";
import { constants, createWriteStream, existsSync, statSync } from "node:fs";
import { access, type FileHandle, open, unlink } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { stringify } from "csv-stringify";
import { Failure, messageOf, UsageError } from "../../../base/errors.ts";
import { printable } from "../../../base/text.ts";
import type { AffectedRow } from "../../../capture/impact.ts";
import type { RowChange, Values } from "../../../capture/undo-plan.ts";

const OWN_COLUMNS = ["belay_finding", "belay_table", "belay_note"];
const NEGATIVE_NUMBER = /^-\d+(\.\d+)?(e[+-]\d+)?$/;

/** A minus sign starts a formula, except in a number, which has to stay one. */
const castText = (value: string) => (NEGATIVE_NUMBER.test(value) ? { value, escape_formulas: false } : value);

function noteOn({ finding, overlapping }: AffectedRow, { from, to }: RowChange): string | null {
  if (finding !== "edited") return overlapping ? "overlapping" : null;
  if (!from || !to) return from ? "deleted" : "inserted again";
  return `changed ${Object.keys(to)
    .filter((column) => from[column] !== to[column])
    .join(", ")}`;
}

/** One sheet with the columns of every table found. Those are known only at the end, so the rows wait on disk. */
export class ImpactCsv {
  readonly #columns = new Set<string>();
  #rows = 0;

  private constructor(
    readonly file: string,
    private readonly spool: FileHandle,
  ) {}

  static async open(file: string): Promise<ImpactCsv> {
    try {
      if (file === "" || statSync(file, { throwIfNoEntry: false })?.isDirectory()) throw new Error("it names no file");
      await access(existsSync(file) ? file : dirname(file), constants.W_OK);
    } catch (error) {
      throw new UsageError(`Cannot write ${file}: ${messageOf(error)}. Give --csv another path.`);
    }
    const path = join(tmpdir(), `belay-impact-${randomUUID()}`);
    const spool = await open(path, "wx+", 0o600);
    // Without a name, it goes with the process however that ends.
    await unlink(path);
    return new ImpactCsv(file, spool);
  }

  readonly add = async (rows: AffectedRow[]): Promise<void> => {
    const lines = rows.map((row) => {
      const change = row.read();
      const values = change.to ?? change.from ?? {};
      for (const column of Object.keys(values)) this.#columns.add(column);
      // JSON leaves Unicode's own line separators as they are.
      return `${printable(JSON.stringify([[row.finding, row.table, noteOn(row, change)], values]))}\n`;
    });
    this.#rows += rows.length;
    await this.spool.appendFile(lines.join(""));
  };

  /** Returns how many rows it wrote. */
  async finish(): Promise<number> {
    await pipeline(
      this.#records(),
      stringify({
        // Excel takes a file without a byte order mark for the machine's own code page.
        bom: true,
        record_delimiter: "windows",
        quoted_string: true,
        escape_formulas: true,
        cast: { string: castText },
      }),
      createWriteStream(this.file, { mode: 0o600 }),
    ).catch((error: unknown) => {
      throw new Failure(`Cannot write ${this.file}: ${messageOf(error)}. Give --csv another path.`);
    });
    return this.#rows;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.spool.close();
  }

  async *#records(): AsyncGenerator<(string | null | undefined)[]> {
    const columns = [...this.#columns];
    yield [...OWN_COLUMNS, ...columns];
    for await (const line of this.spool.readLines({ start: 0 })) {
      const [own, values]: [(string | null)[], Values] = JSON.parse(line);
      yield [...own, ...columns.map((column) => (Object.hasOwn(values, column) ? values[column] : null))];
    }
  }
}
