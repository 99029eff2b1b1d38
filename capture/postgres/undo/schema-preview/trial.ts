// Tries the statements of schema changes' inverses on copies, and keeps a note of each that it cannot.
import pg from "pg";
import type { Conflict, ConflictKind } from "../../../undo-plan.ts";
import { attempt, call, rowsOf } from "../../query.ts";
import { glance } from "../lock-table.ts";
import { IN_THE_WAY, valueConflicts } from "../schema-step.ts";
import { obstacle } from "../workspace.ts";
import { type Copies, copyOf } from "./copies.ts";
import { reasonOf } from "./definitions.ts";
import { gapNote, type Statement, type Table } from "./statements.ts";

/** Errors that the rows or the table's definition cause, and so are the same on a copy. */
const ABOUT_THE_TABLE = /^(22|23|P0|BL001|54000|42(P16|P17|701|703|704|710|804|830|883))/;
const UNDEFINED_OBJECT = "42704";
const NOT_NULL_VIOLATION = "23502";
const ROW_CONFLICTS: Record<string, ConflictKind | undefined> = { "23505": "unique-taken", "23P01": "unique-taken" };

const NO_COPY = "it cannot be tried on a copy";
const REDEFINED = "it uses a type or a function that the undo redefines first";

const isError = (outcome: unknown): outcome is pg.DatabaseError => outcome instanceof pg.DatabaseError;

const needsCopies = ({ kind, wasDrilled }: Statement): boolean =>
  ["check", "reference", "guard"].includes(kind) && !wasDrilled;

export class Trial {
  readonly notes: string[] = [];
  /** The foreign keys that have come back, which rows that are taken back later must also meet. */
  #references: Statement[] = [];
  readonly #domainTables = new Map<Statement, { oid: number; directly: boolean }[]>();

  constructor(
    private readonly client: pg.Client,
    readonly copies: Copies,
  ) {}

  /** Makes the copies that these statements need. */
  async prepare(statements: Statement[]): Promise<void> {
    const { client, copies } = this;
    const needed = new Set<Table>(statements.filter(needsCopies).flatMap(({ tables }) => tables));
    const partitionings = statements.filter(({ joinsTables }) => joinsTables);
    // A Set's loop also visits what is added meanwhile.
    for (const table of needed) {
      await copies.add(table);
      for (const { tables } of partitionings) if (tables.includes(table)) for (const other of tables) needed.add(other);
    }
    for (const statement of statements) {
      if (!statement.domain) continue;
      const holders = await rowsOf<{ oid: number; directly: boolean }>(
        client,
        "undo/schema-preview/domain-columns",
        statement.domain.name,
      );
      this.#domainTables.set(statement, holders);
      for (const { oid } of holders) await copies.addLive(oid);
    }
  }

  gap(statement: Statement, reason: string): void {
    this.notes.push(gapNote(statement, this.copies.translate(reason)));
  }

  /** For a statement that reads the tables themselves. Unless they are `asItWillFind` them, a conflict may be none. */
  async read(statement: Statement, asItWillFind: boolean): Promise<Conflict[]> {
    const found = await glance(this.client, () => valueConflicts(this.client, [statement]));
    if (isError(found)) this.gap(statement, reasonOf(found));
    else if (asItWillFind) return found;
    else if (found[0]) this.gap(statement, `as things stand, ${found[0].reason}`);
    return [];
  }

  async foresee(statements: Statement[]): Promise<void> {
    for (const { forecast } of statements) {
      const answer =
        forecast &&
        (await glance(this.client, () => this.client.query<[string]>({ text: forecast, rowMode: "array" })));
      if (answer && !isError(answer)) this.notes.push(...answer.rows.flat());
    }
  }

  /** As in `belay.run_script`, one that fails is tried again once others have run. Gives those that still fail. */
  async run(statements: Statement[]): Promise<Map<Statement, pg.DatabaseError>> {
    const failed = new Map<Statement, pg.DatabaseError>();
    for (const statement of statements) {
      const error = await this.#try(statement);
      if (error?.code === IN_THE_WAY) return new Map([[statement, error]]);
      if (error) failed.set(statement, error);
    }
    const isFinal = failed.size === 0 || failed.size === statements.length;
    return isFinal ? failed : this.run([...failed.keys()]);
  }

  /** The first failure that the tables themselves would have too. */
  conflictsOf(failed: Map<Statement, pg.DatabaseError>): Conflict[] {
    for (const [statement, error] of failed) {
      const { code = "", dataType } = error;
      const mayBeOurs = statement.followsRedefinition && (dataType !== undefined || !/^(23|BL001)/.test(code));
      if (mayBeOurs || !ABOUT_THE_TABLE.test(code)) this.#giveUp(statement, reasonOf(error));
      else if (!this.copies.flawOf(this.#copiesOf(statement))) {
        const where = code === IN_THE_WAY ? "" : `, in: ${statement.shown || statement.sql}`;
        return [obstacle("in-use", this.copies.translate(error.message) + where)];
      } else this.#giveUp(statement, reasonOf(error));
    }
    return [];
  }

  /** Gives these tables' copies the rows of the plan in the workspace. Rows of `unfilled` tables lack a default as yet. */
  async moveRows(oids: number[], unfilled: number[]): Promise<Conflict[]> {
    const { client, copies } = this;
    const moved = oids.filter((oid) => copies.oids.has(oid) && !copies.flawOf([copyOf(oid)]));
    const conflicts: Conflict[] = [];
    const refuse = (kind: ConflictKind, { message }: pg.DatabaseError) =>
      conflicts.push(obstacle(kind, `a row would break a constraint that comes back: ${copies.translate(message)}`));
    for (const oid of moved) {
      const error = await attempt(client, () => call(client, "move_trial", oid));
      if (!isError(error)) continue;
      const { code = "" } = error;
      const isReal = code.startsWith("23") && !(code === NOT_NULL_VIOLATION && unfilled.includes(oid));
      if (isReal) refuse(ROW_CONFLICTS[code] ?? "check-fails", error);
      else this.notes.push(copies.translate(`a dry run could not try the writes to ${copyOf(oid)} on a copy`));
      copies.spoil([copyOf(oid)], reasonOf(error));
    }
    for (const reference of this.#references) {
      const ends = this.#copiesOf(reference);
      if (copies.flawOf(ends) || !moved.some((oid) => ends.includes(copyOf(oid)))) continue;
      const error = await this.#execute(reference);
      if (error?.code?.startsWith("23")) refuse("parent-gone", error);
      else if (error) this.gap(reference, reasonOf(error));
    }
    return conflicts;
  }

  #copiesOf(statement: Statement): string[] {
    const holders = this.#domainTables.get(statement)?.map(({ oid }) => copyOf(oid));
    return holders ?? statement.tables.map((table) => this.copies.nameOf(table));
  }

  #giveUp(statement: Statement, reason: string): void {
    const { kind, namesOthers } = statement;
    if (kind !== "reshape" || namesOthers) this.gap(statement, reason);
    if (["check", "reshape", "spoil"].includes(kind)) this.copies.spoil(this.#copiesOf(statement), reason);
  }

  #obstacleTo(statement: Statement): string | undefined {
    if (statement.kind === "spoil" || statement.kind === "unknown") return NO_COPY;
    if (statement.namesRedefined) return REDEFINED;
    if (this.#domainTables.get(statement)?.some(({ directly }) => !directly))
      return "an array or a composite holds that domain";
    return this.copies.flawOf(this.#copiesOf(statement));
  }

  async #try(statement: Statement): Promise<pg.DatabaseError | undefined> {
    const { kind, tables, subject, removesRows, namesOthers } = statement;
    if (kind === "harmless") return undefined;
    if (removesRows) this.gap(statement, "rows of other tables may refer to those that go");
    const isCopied = this.#copiesOf(statement).every((copy) => this.copies.has(copy));
    if (statement.on && !isCopied) {
      if (namesOthers) this.gap(statement, "what it names may be gone");
      return undefined;
    }
    const reason = this.#obstacleTo(statement);
    if (reason) {
      this.#giveUp(statement, reason);
      return undefined;
    }

    const error = await this.#execute(statement);
    // A copy has no foreign key to rename.
    if (error?.code === UNDEFINED_OBJECT && statement.sql.includes(" rename constraint ")) return undefined;
    const isDropped = (key: Statement) =>
      key.tables[0] === tables[0] && key.subject?.constraint === subject?.constraint;
    const isGone = (key: Statement) => statement.sql.startsWith("drop table") && key.tables.includes(tables[0]!);
    this.#references = this.#references.filter((key) => !isDropped(key) && !isGone(key));
    if (kind === "reference" && !error) this.#references.push(statement);
    return error;
  }

  async #execute(statement: Statement): Promise<pg.DatabaseError | undefined> {
    const { client } = this;
    const { kind, domain, on } = statement;
    const outcome = await attempt(client, async () => {
      const copies = this.#copiesOf(statement).map((copy) => `pg_temp.${copy}`);
      if (domain) await call(client, "try_domain_constraint", domain.name, domain.test);
      else if (on) await call(client, "run_script_item", on(...copies));
      // On a copy, a foreign key would act on every row that is replaced.
      if (kind === "reference" || kind === "domain") await client.query("rollback to attempt");
    });
    return isError(outcome) ? outcome : undefined;
  }
}
