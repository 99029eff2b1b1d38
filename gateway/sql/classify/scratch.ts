import type { Effect, Hazard } from "../../../oracle/effect.ts";
import { compileGlobs } from "../../../policy/glob.ts";
import { MOVES_SEQUENCE } from "./reach/builtins.ts";
import { hasHole, type SchemaChange } from "./syntax/facts.ts";
import type { Classification } from "./types.ts";

/** Where createdb and test runners connect in order to make a database. */
const MAINTENANCE = "postgres";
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
  const reason = `database ${MAINTENANCE} is open only for creating and dropping scratch databases`;
  return { ...found, kind: "write", hazards: [{ kind: "forbidden", reason }, ...found.hazards] };
}

/** The databases that agents may use uncaptured, as one connection sees them. */
export class Scratch {
  readonly #pattern: RegExp;

  constructor(
    readonly globs: string[] = [],
    readonly protectedName = "",
    readonly connectedTo = protectedName,
    /** What Postgres calls the other protected databases, which may be on this server. */
    private readonly alsoProtected: string[] = [],
  ) {
    this.#pattern = compileGlobs(globs, "exact");
  }

  includes(name: string): boolean {
    const isReserved = [this.protectedName, ...this.alsoProtected, MAINTENANCE, ...TEMPLATES].includes(name);
    return (
      !isReserved && Buffer.byteLength(name) <= LONGEST_NAME_BYTES && !hasHole({ name }) && this.#pattern.test(name)
    );
  }

  get isInProtected(): boolean {
    return this.connectedTo === this.protectedName;
  }

  /** The connection is to a scratch database. */
  get isHere(): boolean {
    return this.includes(this.connectedTo);
  }

  get isReachable(): boolean {
    return this.isInProtected || this.isHere || (this.connectedTo === MAINTENANCE && this.globs.length > 0);
  }

  /** Whether a change touches nothing but scratch databases. */
  excuses({ object, risk, newName, template }: SchemaChange): boolean {
    if (object.type !== "database") return this.isHere && !SHARED_TYPES.has(object.type) && risk?.kind !== "outside";
    // A copy of any other database would let the agent read it.
    const mayCopy = !template || [this.protectedName, ...TEMPLATES].includes(template) || this.includes(template);
    return mayCopy && this.includes(object.name) && this.includes(newName ?? object.name);
  }

  /** Under its new name, which may be known only at run time, it could be dropped without a word. */
  isRenamedInto({ object, newName }: SchemaChange): boolean {
    if (object.type !== "database" || newName === undefined || this.globs.length === 0) return false;
    return this.includes(newName) || hasHole({ name: newName });
  }

  /** Leaves what is Belay's business on this connection. Outside the protected database, nothing is captured. */
  narrow(found: Classification): Classification {
    if (this.isInProtected) return found;
    return { ...(this.isHere ? beyondScratch(found) : maintenanceOnly(found)), schemaHazards: [], needsArming: false };
  }
}
