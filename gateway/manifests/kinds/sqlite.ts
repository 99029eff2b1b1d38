import { basename, dirname, join } from "node:path";
import { z } from "zod";
import { Failure, UsageError } from "../../../base/errors.ts";
import { counted, shellWord } from "../../../base/text.ts";
import { shown } from "../../../capture/files/paths.ts";
import { isDatabaseFile } from "../../../capture/files/sqlite/read.ts";
import { digestOf } from "../../../ledger/chain/chain.ts";
import type { Effect } from "../../../oracle/effect.ts";
import type { Execution, KindDefinition, Prepared } from "../kind.ts";
import { type Copy, OnFiles, pathText, scopeOfPath } from "./on-files.ts";
import { type Contents, SqliteSession } from "./sqlite-session.ts";
import { mutationsIn } from "./sqlite-statements.ts";

const spec = z.strictObject({
  kind: z.literal("sqlite"),
  path: pathText,
  sql: z
    .string()
    .max(20_000)
    .refine((text) => !text.includes("\0"), "must not hold a NUL"),
});
type Mutation = z.infer<typeof spec>;

/** A digest of the live contents just before COMMIT, generated values included. Null until then. */
type Saved = string | null;

const contentDigest = (contents: Contents) => digestOf(JSON.stringify(contents));

async function mutate(session: SqliteSession, sql: string) {
  const changes: number[] = [];
  for (const statement of mutationsIn(sql)) changes.push(await session.ask("run", statement));
  const contents = await session.ask("contents", null);
  const counts = contents.tables.map(({ name, rows }) => [name, rows]);
  return { changes, contents, shape: digestOf(JSON.stringify([changes, contents.schema, counts])) };
}

function tableEffects(path: string, before: Contents, after: Contents): Effect[] {
  const names = new Set([...before.tables, ...after.tables].map(({ name }) => name));
  return [...names].flatMap((name) => {
    const [was, is] = [before, after].map(({ tables }) => tables.find((table) => table.name === name));
    if (was?.digest === is?.digest) return [];
    const counts = [was, is].flatMap((table) => (table ? counted(table.rows, "row") : [])).join(", then ");
    const op = !was
      ? "create"
      : !is
        ? "drop"
        : is.rows < was.rows
          ? "delete"
          : is.rows > was.rows
            ? "insert"
            : "update";
    return { tool: "shell", op, subject: `SQLite table ${name} (${counts})`, path };
  });
}

class MutateSqlite extends OnFiles<Mutation, Saved> {
  protected scopeOf({ path }: Mutation) {
    return { root: dirname(path), touches: [basename(path)], narrow: true, literal: true };
  }

  protected check({ path, sql }: Mutation): void {
    mutationsIn(sql);
    if (!isDatabaseFile(path)) throw new UsageError(`${shown(path)} is not a SQLite database.`);
  }

  protected async rehearse({ path, sql }: Mutation, { root }: Copy) {
    await using session = new SqliteSession();
    await this.#begin(session, join(root, basename(path)));
    const before = await session.ask("contents", null);
    const { changes, contents, shape } = await mutate(session, sql);
    // Deferred foreign keys are checked here.
    await session.ask("commit", null);
    const rows = changes.reduce((sum, count) => sum + count, 0);
    const subject = `database ${shown(path)} (${counted(rows, "row")} changed)`;
    const effects = [{ tool: "shell", op: "update", subject, path, rows }, ...tableEffects(path, before, contents)];
    return { scopes: [scopeOfPath(path)], after: shape, effects, saved: null };
  }

  /** The last look and the check of the result are both made under the database's write lock. */
  async execute(prepared: Prepared<Mutation, Saved>, { gatekeeper, record, amend }: Execution): Promise<void> {
    this.check(prepared.spec);
    await using session = new SqliteSession();
    await this.#begin(session, prepared.spec.path);
    const intent = await this.retake(prepared);
    const { contents, shape } = await mutate(session, prepared.spec.sql);
    if (shape !== prepared.after) throw new Failure("it changed other rows than in the rehearsal, and was rolled back");
    await amend?.(contentDigest(contents));
    await gatekeeper.begin(record, intent);
    await session.ask("commit", null);
  }

  protected override async isDone({ spec: { path }, saved }: Prepared<Mutation, Saved>): Promise<boolean> {
    if (!isDatabaseFile(path)) return false;
    await using session = new SqliteSession();
    await this.#begin(session, path);
    return contentDigest(await session.ask("contents", null)) === saved;
  }

  #begin(session: SqliteSession, path: string) {
    return session.ask("begin", { path, maxBytes: this.parts.settings.maxImageBytes });
  }
}

export const sqlite: KindDefinition<Mutation> = {
  name: "sqlite",
  entry: "shell",
  resource: () => "project",
  spec,
  describe: ({ path, sql }) => `in SQLite database ${shellWord(shown(path))}: ${sql}`,
  locate: (given, place) => ({ ...given, path: place(given.path, "follow") }),
  // An error in the rehearsal can quote the database, so a rule that protects it has to speak first.
  foresee: ({ path }) => [{ tool: "shell", op: "update", subject: `database ${shown(path)}`, path }],
  open: async (parts) => new MutateSqlite(parts),
};
