// What the catalog says of each schema change's inverse, given that the later changes are undone first.
import pg from "pg";
import type { Conflict } from "../../../undo-plan.ts";
import { attempt, call, NOT_PERMITTED, rowOf } from "../../query.ts";
import { type Fingerprints, isColumn } from "../../schema/recipe.ts";
import type { Inverse } from "../../schema/stored-inverse.ts";
import { definitionConflicts, isAlreadyUndone, survey } from "../schema-step.ts";
import { type Choice, obstacle } from "../workspace.ts";
import { namesIn, type StepStatements } from "./statements.ts";

/** A constraint whose violation by a table's row does not count. */
export interface Lifted {
  relation: number;
  reason: string;
}

export interface Verdict {
  isAlreadyUndone?: boolean;
  conflicts: Conflict[];
  /** Why its statements may fail all the same. */
  doubt?: string;
}

const LOCK_NOT_AVAILABLE = "55P03";
const LOCKED = "another transaction has locked a table against readers";

export const reasonOf = ({ code, message }: pg.DatabaseError): string =>
  code === LOCK_NOT_AVAILABLE ? LOCKED : message;

/** Why a dry run could not look at something. Any other error is thrown. */
export function whyUnseen(error: pg.DatabaseError): string {
  if (error.code !== LOCK_NOT_AVAILABLE && error.code !== NOT_PERMITTED) throw error;
  return reasonOf(error);
}

/** No other object's definition mentions one of these. */
const isUnmentioned = (address: string): boolean => /^\["(table constraint|index|trigger|policy)"/.test(address);
const canBeReplaced = (label: string): boolean => /^the name of (function|procedure|aggregate|default acl)/.test(label);

/** Where the objects at those addresses are now, after the `later` changes, which come latest first. */
function presentAddresses(addresses: string[], later: Inverse[]): string[] {
  return later.reduceRight((earlier, { before, after }) => {
    const moved = new Map(Object.entries(after).map(([address, { id, member }]) => [`${id} ${member}`, address]));
    return earlier.flatMap((address) => {
      const was = before[address];
      return was ? (moved.get(`${was.id} ${was.member}`) ?? []) : address;
    });
  }, addresses);
}

/** The definitions as undoing the `later` changes will leave them. */
function rewound(now: Fingerprints, later: Inverse[]): Fingerprints {
  const fingerprints = { ...now };
  for (const { before, after } of later) {
    for (const address of Object.keys(after)) delete fingerprints[address];
    Object.assign(fingerprints, before);
  }
  return fingerprints;
}

/** Takes the inverses latest first. */
export class Definitions {
  /** Those that the undo will have run. */
  readonly #later: Inverse[] = [];

  constructor(private readonly choice: Choice) {}

  undone(inverse: Inverse): void {
    this.#later.push(inverse);
  }

  async check(inverse: Inverse, statementsOf: () => StepStatements): Promise<Verdict> {
    if (this.choice.request.definitionsOnly) return this.#checkCheaply(inverse);
    const verdict = await attempt(this.choice.client, () => this.#checkFully(inverse, statementsOf));
    return verdict instanceof pg.DatabaseError ? { conflicts: [], doubt: whyUnseen(verdict) } : verdict;
  }

  /** Only while nothing but additions to other objects stand between the change and the present. */
  async #checkCheaply(inverse: Inverse): Promise<Verdict> {
    const own = new Set([...inverse.scope, ...Object.keys(inverse.before)]);
    const isHidden = this.#later.some(
      ({ before, scope }) => Object.keys(before).length > 0 || scope.some((address) => own.has(address)),
    );
    if (isHidden || this.choice.request.onConflict === "overwrite") return { conflicts: [] };
    const now = await survey(this.choice.client, inverse);
    if (isAlreadyUndone(inverse, now)) return { isAlreadyUndone: true, conflicts: [] };
    return { conflicts: definitionConflicts(inverse, this.#later.length > 0 ? { ...now, attached: [] } : now) };
  }

  async #checkFully(inverse: Inverse, statementsOf: () => StepStatements): Promise<Verdict> {
    const { client, request } = this.choice;
    const live = await survey(client, inverse);
    const now = { ...live, fingerprints: rewound(live.fingerprints, this.#later) };
    if (isAlreadyUndone(inverse, now)) return { isAlreadyUndone: true, conflicts: [] };

    const { attached, dependents, lacking } = await this.#inTheWay(inverse, statementsOf());
    const found = definitionConflicts(inverse, { ...now, attached });
    // A rename or a drop also changes how other objects read.
    const readsAlike = this.#later.every(({ before, after }) =>
      Object.keys(before).every((address) => after[address] ?? isUnmentioned(address)),
    );
    const stops = ({ kind, reason }: Conflict): boolean =>
      request.onConflict === "overwrite"
        ? kind === "name-taken" && !canBeReplaced(reason)
        : readsAlike || kind !== "object-changed";
    const conflicts = found.filter(stops);
    const others = [...dependents, ...lacking].map((reason) => obstacle("in-use", reason));
    const unsure = found.find((conflict) => !stops(conflict) && conflict.kind === "object-changed");
    return {
      conflicts: conflicts.length > 0 ? conflicts : others,
      doubt: unsure && `it may be that ${unsure.reason}`,
    };
  }

  #inTheWay(inverse: Inverse, { beforeRows, afterRows }: StepStatements) {
    const { created, scope, before, after } = inverse;
    const later = this.#later;
    const present = (addresses: string[]) => JSON.stringify(presentAddresses(addresses, later));
    const statements = [...beforeRows, ...afterRows];
    const retypes = new Set(
      statements.flatMap(({ subject, tables: [table] }) =>
        subject?.retypes && table?.live ? JSON.stringify([...namesIn(table.live), subject.retypes]) : [],
      ),
    );
    const retyped = presentAddresses(Object.keys(after).filter(isColumn), later).filter((address) =>
      retypes.has(JSON.stringify(JSON.parse(address)[1])),
    );
    const ours = [...later, inverse].flatMap((one, index) =>
      presentAddresses([...one.created, ...Object.keys(one.after)], later.slice(0, index)),
    );
    const altered = statements.flatMap(({ sql, tables }) => (sql.startsWith("select ") ? [] : (tables[0]?.live ?? [])));
    const referenced = statements.flatMap(({ kind, tables }) => (kind === "reference" ? (tables[1]?.live ?? []) : []));
    const makesExtension = statements.some(({ sql }) => sql.startsWith("create extension"));
    return rowOf<Record<"attached" | "dependents" | "lacking", string[]>>(
      this.choice.client,
      "undo/schema-preview/in-the-way",
      present(created),
      JSON.stringify(retyped),
      JSON.stringify([...new Set(ours)]),
      present(scope),
      present(Object.keys(after)),
      JSON.stringify(makesExtension ? [] : Object.keys(before).filter((address) => !after[address])),
      altered,
      referenced,
    );
  }
}

/** The constraints that undoing these changes, latest first, takes away. The rows of `unsettled` tables are not planned. */
export function liftedBy(client: pg.Client, inverses: Inverse[], unsettled: number[]): Promise<Lifted[]> {
  const present = (pick: (inverse: Inverse) => string[]) =>
    JSON.stringify(inverses.flatMap((inverse, index) => presentAddresses(pick(inverse), inverses.slice(0, index))));
  return call(
    client,
    "lifted_violations",
    present(({ created }) => created),
    present(({ before, after }) => Object.keys(after).filter((address) => before[address])),
    unsettled,
  );
}
