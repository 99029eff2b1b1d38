// What the catalog says of each schema change's inverse, given that the later changes are undone first.
import pg from "pg";
import type { Conflict } from "../../../undo-plan.ts";
import { call, NOT_PERMITTED, rowOf } from "../../query.ts";
import { type Fingerprints, isColumn } from "../../schema/recipe.ts";
import type { Inverse } from "../../schema/stored-inverse.ts";
import { glance } from "../lock-table.ts";
import { definitionConflicts, isAlreadyUndone, survey } from "../schema-step.ts";
import { type Choice, obstacle } from "../workspace.ts";
import { Addresses } from "./addresses.ts";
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

/** The definitions as undoing the `later` changes will leave them. */
function rewound(now: Fingerprints, later: Inverse[]): Fingerprints {
  const fingerprints = { ...now };
  for (const { before, after } of later) {
    for (const address of Object.keys(after)) delete fingerprints[address];
    Object.assign(fingerprints, before);
  }
  return fingerprints;
}

/** The present addresses of the objects that a change made, and of those that it altered. */
export type Changed = Record<"created" | "altered", string[]>;

interface InTheWay extends Record<"own" | "known" | "attached" | "lacking", string[]> {
  dependents: { place: string; reason: string }[];
}

/** Takes the inverses latest first. Each check lets go of its locks, so that they do not add up. */
export class Definitions {
  /** Those that the undo will have run. */
  readonly #later: Inverse[] = [];
  readonly #addresses = new Addresses();
  /** The places of the live objects that they drop or alter. */
  readonly #ours = new Set<string>();
  /** The same for the inverse that was checked last. */
  #own: string[] = [];

  constructor(private readonly choice: Choice) {}

  undone(inverse: Inverse): void {
    this.#addresses.undone(inverse);
    for (const place of this.#own) this.#ours.add(place);
    this.#later.push(inverse);
  }

  changedBy({ created, before, after }: Inverse): Changed {
    const altered = Object.keys(after).filter((address) => before[address]);
    return { created: this.#addresses.present(created), altered: this.#addresses.present(altered) };
  }

  async check(inverse: Inverse, statementsOf: () => StepStatements): Promise<Verdict> {
    this.#own = [];
    if (this.choice.request.definitionsOnly) return this.#checkCheaply(inverse);
    const verdict = await glance(this.choice.client, () => this.#checkFully(inverse, statementsOf));
    return verdict instanceof pg.DatabaseError ? { conflicts: [], doubt: whyUnseen(verdict) } : verdict;
  }

  /** Only while nothing but additions to other objects stand between the change and the present. */
  async #checkCheaply(inverse: Inverse): Promise<Verdict> {
    const own = new Set([...inverse.scope, ...Object.keys(inverse.before)]);
    const isHidden = this.#later.some(
      ({ before, scope }) => Object.keys(before).length > 0 || scope.some((address) => own.has(address)),
    );
    if (isHidden || this.choice.request.onConflict === "overwrite") return { conflicts: [] };
    const now = await glance(this.choice.client, () => survey(this.choice.client, inverse));
    if (now instanceof pg.DatabaseError) throw now;
    if (isAlreadyUndone(inverse, now)) return { isAlreadyUndone: true, conflicts: [] };
    return { conflicts: definitionConflicts(inverse, this.#later.length > 0 ? { ...now, attached: [] } : now) };
  }

  async #checkFully(inverse: Inverse, statementsOf: () => StepStatements): Promise<Verdict> {
    const { client, request } = this.choice;
    const live = await survey(client, inverse);
    const now = { ...live, fingerprints: rewound(live.fingerprints, this.#later) };
    // What has another name by now is not gone.
    const isRenamed = this.#addresses.present(inverse.created).some((address) => !inverse.after[address]);
    if (!isRenamed && isAlreadyUndone(inverse, now)) return { isAlreadyUndone: true, conflicts: [] };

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

  async #inTheWay(inverse: Inverse, { beforeRows, afterRows }: StepStatements) {
    const { client } = this.choice;
    const { created, scope, before, after } = inverse;
    const present = (addresses: string[]) => JSON.stringify(this.#addresses.present(addresses));
    const statements = [...beforeRows, ...afterRows];
    const retypes = new Set(
      statements.flatMap(({ subject, tables: [table] }) =>
        subject?.retypes && table?.live ? JSON.stringify([...namesIn(table.live), subject.retypes]) : [],
      ),
    );
    const retyped = this.#addresses
      .present(Object.keys(after).filter(isColumn))
      .filter((address) => retypes.has(JSON.stringify(JSON.parse(address)[1])));
    const altered = statements.flatMap(({ sql, tables }) => (sql.startsWith("select ") ? [] : (tables[0]?.live ?? [])));
    const referenced = statements.flatMap(({ kind, tables }) => (kind === "reference" ? (tables[1]?.live ?? []) : []));
    const makesExtension = statements.some(({ sql }) => sql.startsWith("create extension"));
    const { own, known, attached, dependents, lacking } = await rowOf<InTheWay>(
      client,
      "undo/schema-preview/in-the-way",
      present(created),
      JSON.stringify(retyped),
      present([...new Set([...created, ...Object.keys(after)])]),
      present(scope),
      present(Object.keys(after)),
      JSON.stringify(makesExtension ? [] : Object.keys(before).filter((address) => !after[address])),
      altered,
      referenced,
    );
    this.#own = own;
    const isOthers = ({ place }: { place: string }) => !this.#ours.has(place) && !own.includes(place);
    const allKnown = () => [...new Set([...known, ...[...this.#ours].map((place) => place.split(" ")[0])])];
    return {
      attached: attached.length > 0 ? await call<string[]>(client, "attached_to", present(created), allKnown()) : [],
      dependents: dependents.filter(isOthers).map(({ reason }) => reason),
      lacking,
    };
  }
}

/** The constraints that undoing a change takes away. The rows of `unsettled` tables are not planned. */
export async function liftedBy(
  client: pg.Client,
  { created = [], altered = [], unsettled = [] }: Partial<Changed> & { unsettled?: number[] },
): Promise<Lifted[]> {
  if (created.length + altered.length + unsettled.length === 0) return [];
  const lifted = await glance(client, () =>
    call<Lifted[]>(client, "lifted_violations", JSON.stringify(created), JSON.stringify(altered), unsettled),
  );
  if (lifted instanceof pg.DatabaseError) throw lifted;
  return lifted;
}
