import type { Effect, Hazard } from "../../../oracle/effect.ts";
import { compileGlobs } from "../../../policy/glob.ts";
import { MOVES_SEQUENCE } from "./reach/builtins.ts";
import { type Fact, hasHole, type SchemaChange } from "./syntax/facts.ts";
import type { Classification, OwnChange } from "./types.ts";

/** Where createdb and test runners connect in order to make a database. */
export const MAINTENANCE = "postgres";
export const WHICH_ARE_SCRATCH = "those that the run itself created, and those that BELAY_SCRATCH_DATABASES lists";
const TEMPLATES = ["template0", "template1"];
/** Postgres cuts a longer name short, and so would reach another database than the one that matched. */
const LONGEST_NAME_BYTES = 63;

/** What belongs to the whole server. DROP OWNED and REASSIGN OWNED reach databases and tablespaces too. */
const SHARED_TYPES = new Set([
  "database",
  "role",
  "settings of role",
  "tablespace",
  "parameter acl",
  "everything owned by",
]);
const SHARED_CATALOG =
  /^pg_(auth|sh|database$|db_role_setting|parameter_acl|replication_origin|subscription$|tablespace)/;
const CATALOG_SCHEMAS = new Set(["pg_catalog", "information_schema"]);

const isOnCatalog = ({ table }: Effect): boolean => CATALOG_SCHEMAS.has(table?.schema ?? "");

function changesServer({ op, table }: Effect): boolean {
  if (table) return op !== "select" && table.schema === "pg_catalog" && SHARED_CATALOG.test(table.name);
  // Changes of the database's own schema were excused on the way, so those that are left are the server's.
  return op === "create" || op === "alter" || op === "drop";
}

const mayLeaveDatabase = ({ kind, reason }: Hazard): boolean =>
  kind === "unknown" || (kind === "outside" && reason !== MOVES_SEQUENCE);

function beyondScratch(found: Classification): Classification {
  const shared = found.effects.filter(changesServer);
  const hazards = shared.length > 0 ? found.hazards : found.hazards.filter(mayLeaveDatabase);
  const kind = found.kind === "write" && hazards.length === 0 ? "session" : found.kind;
  return { ...found, kind, effects: shared, hazards, writesScratch: found.writesScratch || found.kind === "write" };
}

function maintenanceOnly(found: Classification): Classification {
  if (found.kind !== "write" && found.effects.every(isOnCatalog)) return { ...found, effects: [] };
  const reason = `database ${MAINTENANCE} is open only for creating and dropping scratch databases: ${WHICH_ARE_SCRATCH}`;
  return { ...found, kind: "write", hazards: [{ kind: "forbidden", reason }, ...found.hazards] };
}

/** What a name stands for, to one run. `doubt` says why its own database may hold someone else's work. */
export type Standing = { is: "absent" | "other" } | { is: "own"; doubt?: string };

export interface Ownership {
  standingOf(name: string): Promise<Standing>;
}

interface Place {
  globs?: string[];
  protectedName?: string;
  connectedTo?: string;
  /** What Postgres calls the other protected databases and a shared ledger's, which may be on this server. */
  reserved?: string[];
  /** Absent where the run can own nothing: for the default run, and on a further database's server. */
  ownership?: Ownership;
  /** The connection is to a database that the run created. */
  isInOwn?: boolean;
}

const isOnDatabase = (fact: Fact): fact is SchemaChange => fact.is === "change" && fact.object.type === "database";

/** The databases that agents may use uncaptured, as one connection sees them: the listed ones, and the run's own. */
export class Scratch {
  readonly globs: string[];
  readonly protectedName: string;
  readonly connectedTo: string;
  readonly #pattern: RegExp;

  constructor(
    private readonly place: Place = {},
    /** Of the databases that one statement names. */
    private readonly standings: ReadonlyMap<string, Standing> = new Map(),
  ) {
    const { globs = [], protectedName = "", connectedTo = protectedName } = place;
    [this.globs, this.protectedName, this.connectedTo] = [globs, protectedName, connectedTo];
    this.#pattern = compileGlobs(globs, "exact");
  }

  /** BELAY_SCRATCH_DATABASES matches it. */
  lists(name: string): boolean {
    return this.#isFree(name) && this.#pattern.test(name);
  }

  /** Whether a database of this name is the run's if the run creates it. */
  mayOwn(name: string): boolean {
    return this.place.ownership !== undefined && this.#isFree(name) && !this.#pattern.test(name);
  }

  get isInProtected(): boolean {
    return this.connectedTo === this.protectedName;
  }

  /** The connection is to a scratch database. */
  get isHere(): boolean {
    return this.place.isInOwn === true || this.lists(this.connectedTo);
  }

  get isReachable(): boolean {
    const mayCreate = this.globs.length > 0 || this.place.ownership !== undefined;
    return this.isInProtected || this.isHere || (this.connectedTo === MAINTENANCE && mayCreate);
  }

  dependsOnOwnership(facts: readonly Fact[]): boolean {
    return this.#namesIn(facts).length > 0;
  }

  /** The same, knowing whose the databases are just now that a statement names. */
  async lookingAt(facts: readonly Fact[]): Promise<Scratch> {
    const [names, { ownership }] = [this.#namesIn(facts), this.place];
    if (!ownership || names.length === 0) return this;
    const standings = new Map<string, Standing>();
    for (const name of new Set(names)) standings.set(name, await ownership.standingOf(name));
    return new Scratch(this.place, standings);
  }

  /** Whether dropping it, or ending its sessions, can cost nobody else anything. */
  mayDiscard(name: string): boolean {
    const standing = this.standings.get(name);
    // A name outside ASCII is other bytes in a database with another encoding.
    if (standing?.is === "absent") return Buffer.byteLength(name) === name.length;
    return standing?.is === "own" ? !standing.doubt : this.lists(name);
  }

  doubtAbout(name: string): string | undefined {
    const standing = this.standings.get(name);
    return standing?.is === "own" ? standing.doubt : undefined;
  }

  /** Whether a change touches nothing but scratch databases. */
  excuses({ op, object: { type, name }, risk, newName, template, pins }: SchemaChange): boolean {
    if (type !== "database") return this.isHere && !SHARED_TYPES.has(type) && risk?.kind !== "outside";
    const mayCopy = this.#mayCopy(template);
    if (this.lists(name)) return mayCopy && this.lists(newName ?? name);
    if (op === "create") return this.mayOwn(name) && mayCopy && !pins;
    if (op === "drop") return this.mayDiscard(name);
    return this.#isOwn(name) && this.mayDiscard(name) && this.mayOwn(newName ?? name) && !pins;
  }

  /** Under its new name, which may be known only at run time, it could be dropped without a word. */
  isRenamedInto({ object, newName }: SchemaChange): boolean {
    if (object.type !== "database" || newName === undefined || this.globs.length === 0) return false;
    return this.lists(newName) || hasHole({ name: newName });
  }

  /** Any run could connect to the copy, and read it past every rule. */
  isCopiedInto({ object, template }: SchemaChange): boolean {
    return object.type === "database" && this.lists(object.name) && !this.#mayCopy(template);
  }

  ownChange(facts: readonly Fact[]): OwnChange | undefined {
    const change = facts.find(isOnDatabase);
    if (!change || !this.mayOwn(change.object.name) || !this.excuses(change)) return undefined;
    const { op, object, newName } = change;
    const matters = op === "create" || (this.#isOwn(object.name) && (op === "drop" || newName !== undefined));
    return matters ? { op, name: object.name, newName } : undefined;
  }

  /** Leaves what is Belay's business on this connection. Outside the protected database, nothing is captured. */
  narrow(explored: Classification, facts: readonly Fact[]): Classification {
    const ownChange = this.ownChange(facts);
    const found = ownChange ? { ...explored, ownChange } : explored;
    if (this.isInProtected) return found;
    const dropsOwn = facts.some((fact) => isOnDatabase(fact) && fact.op === "drop" && this.#isOwn(fact.object.name));
    const narrowed = this.isHere ? beyondScratch(found) : ownChange || dropsOwn ? found : maintenanceOnly(found);
    return { ...narrowed, schemaHazards: [], needsArming: false };
  }

  /** A copy of any other database would let the agent read it. */
  #mayCopy(template: string | undefined): boolean {
    if (!template || TEMPLATES.includes(template) || this.lists(template)) return true;
    return this.#isOwn(template) && this.mayDiscard(template);
  }

  #isOwn(name: string): boolean {
    return this.standings.get(name)?.is === "own";
  }

  #isFree(name: string): boolean {
    const isReserved = [this.protectedName, ...(this.place.reserved ?? []), MAINTENANCE, ...TEMPLATES].includes(name);
    return !isReserved && Buffer.byteLength(name) <= LONGEST_NAME_BYTES && !hasHole({ name });
  }

  /** The databases that a statement expects to exist, and that may be the run's own. */
  #namesIn(facts: readonly Fact[]): string[] {
    if (!this.place.ownership) return [];
    const names = facts.flatMap((fact) => {
      if (fact.is === "call" && fact.sessionsOf) return fact.sessionsOf.database ?? this.connectedTo;
      if (!isOnDatabase(fact)) return [];
      return fact.op === "create" ? (fact.template ?? []) : fact.object.name;
    });
    return names.filter((name) => this.mayOwn(name));
  }
}
