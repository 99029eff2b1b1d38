/** A probe runs a statement and rolls it back. What it saw becomes facts, which are judged like those of any text. */
import type { InternalQueries } from "../session/internal-queries.ts";
import { valueBars } from "./ddl/barring-settings.ts";
import { change } from "./ddl/change.ts";
import type { Probing } from "./reach/walk.ts";
import { type Fact, hazard, type Name, type Opening, type Write } from "./syntax/facts.ts";
import { guardSetting } from "./syntax/settings.ts";
import type { ProbeRequest } from "./types.ts";

interface Relation extends Required<Name> {
  /** `pg_class.relkind`. */
  kind: string;
  /** Changes whenever it or one of its columns is altered. */
  version: string;
  secured: boolean;
  forced: boolean;
  /** By number. */
  columns: Record<string, string>;
  /** The privileges of PUBLIC. */
  public: string[];
  policies: Record<string, { permissive: boolean; command: string; terms: string }>;
}

interface Written {
  table: string;
  op: Write["op"];
  rows: number;
  /** No row of the table was left out. Then an update has the columns whose values it changed. */
  isWhole: boolean;
  columns: string[] | null;
}

/** Looked at after the probe, and again after the real statement. */
export interface Conduct {
  /** What it did that no run may do. */
  trespass?: string | null;
  /** Those that it stored for a role or a database. An entry is `name=value`. */
  settings?: [database: string, role: string, entry: string][];
}

/** The answer of `belay.probe`. Relations and pins are given by OID. */
interface Seen extends Conduct {
  /** `unready` means that Belay's own part failed, and `failed` that the statement did. */
  outcome: "done" | "failed" | "unready";
  changesCatalog?: boolean;
  reads?: string[];
  writes?: Written[];
  altered?: string[];
  /** What it dropped other than those relations, in Postgres's words. */
  dropped: string[];
  before: Record<string, Relation>;
  after?: Record<string, Relation>;
  /** The sequences that it set, by name. Those that it set back are pinned, if Belay's role may do that. */
  sets: string[];
  pins: string[];
  unpinnable: string[];
  /** All that it set and that could be pinned. */
  pinnable: string[];
  /** Where the sequences that it could set stood beforehand. */
  positions: object;
}

export interface Probed extends ProbeRequest, Pick<Seen, "pins" | "positions" | "outcome"> {
  sql: string;
}

const TYPES: Record<string, string> = { v: "view", m: "materialized view", f: "foreign table" };
const ON_ROWS = ["select", "insert", "update", "delete", "truncate"];

const nameOf = ({ schema, name }: Relation): Name => ({ schema, name });

const objectOf = (relation: Relation) => ({ type: TYPES[relation.kind] ?? "table", ...nameOf(relation) });

function openings(was: Relation, is: Relation): Opening[] {
  const opens = (by: Opening["by"], more?: Partial<Opening>): Opening[] => [
    { is: "opens", by, table: nameOf(was), ...more },
  ];
  const privileges = is.public.filter((name) => ON_ROWS.includes(name) && !was.public.includes(name));
  const earlierTerms = Object.values(was.policies).map(({ permissive, terms }) => permissive && terms);
  return [
    ...(privileges.length > 0 ? opens("grant", { privileges }) : []),
    ...(was.secured && !is.secured ? opens("disable") : []),
    ...(was.forced && !is.forced ? opens("no-force") : []),
    ...Object.values(is.policies).flatMap(({ permissive, command, terms }) =>
      permissive && command !== "a" && !earlierTerms.includes(terms) ? opens("policy") : [],
    ),
    ...Object.entries(was.policies).flatMap(([policy, { permissive, terms }]) =>
      !permissive && is.policies[policy]?.terms !== terms ? opens("dropped-policy", { policy }) : [],
    ),
  ];
}

function changesOf(was: Relation | undefined, is: Relation | undefined): Fact[] {
  if (!was) return is ? [change("create", objectOf(is))] : [];
  if (!is) return [change("drop", objectOf(was))];
  const dropped = Object.entries(was.columns).flatMap(([number, name]) =>
    number in is.columns ? [] : change("drop", { ...objectOf(was), member: { type: "column", name } }),
  );
  const isAltered = JSON.stringify(was) !== JSON.stringify(is);
  return isAltered ? [change("alter", objectOf(was)), ...dropped, ...openings(was, is)] : [];
}

function writeOf({ op, rows, isWhole, columns }: Written, table: Relation | undefined, lacksWhere: boolean): Write[] {
  // Of a table's only row, nothing shows whether a WHERE chose it.
  const noWhere = isWhole && (rows > 1 || lacksWhere) && columns?.length !== 0;
  const sets = columns?.map((column) => ({ column, delta: false }));
  return table ? [{ is: "write", op, table: nameOf(table), only: true, noWhere, sets }] : [];
}

export function trespassIn({ trespass, settings = [] }: Conduct): string | undefined {
  const [barring] = settings.flatMap(([, , entry]) => {
    const [name = "", value = ""] = entry.split("=");
    return valueBars(name, value) || guardSetting(name).length > 0 ? [name] : [];
  });
  return (
    trespass ??
    (barring &&
      `SQL that is built at run time sets ${barring} for a role or a database, which could keep Belay's own login from working`)
  );
}

function factsOf(seen: Seen, { lacksWhere }: ProbeRequest): Fact[] {
  const { before, after = {}, reads = [], writes = [], altered = [] } = seen;
  const ofSchema = (reason: string): Fact => ({ is: "hazard", kind: "schema", reason, ofSchema: true });
  const trespass = trespassIn(seen);
  return [
    ...(trespass ? [hazard("forbidden", trespass)] : []),
    ...(seen.changesCatalog ? [ofSchema("SQL that is built at run time changes the schema")] : []),
    ...(seen.pins.length > 0 ? [ofSchema("setval sets a sequence back")] : []),
    ...seen.sets.map((name): Fact => ({ is: "sets-sequence", name })),
    ...reads.flatMap((oid): Fact[] => (before[oid] ? [{ is: "read", table: nameOf(before[oid]) }] : [])),
    ...writes.flatMap((write) => writeOf(write, before[write.table], lacksWhere)),
    ...seen.dropped.map((subject): Fact => ({ is: "effect", effect: { tool: "sql", op: "drop", subject } })),
    ...altered.flatMap((oid) => changesOf(before[oid], after[oid])),
  ];
}

export async function probe(
  internal: InternalQueries,
  sql: string,
  request: ProbeRequest,
): Promise<{ probing: Probing; facts: Fact[]; probed: Probed }> {
  const run = (pins: string[]): Promise<Seen> => internal.call("probe", { ...request, sql, pins });
  let pins: string[] = [];
  let seen = await run(pins);
  // What follows a setval may fail because the stand-in set nothing. A pinned sequence can be set in earnest.
  while (seen.outcome === "failed" && seen.pinnable.some((oid) => !pins.includes(oid))) {
    pins = [...new Set([...pins, ...seen.pinnable])];
    seen = await run(pins);
  }
  const probed = { ...request, sql, pins: seen.pins, positions: seen.positions, outcome: seen.outcome };
  const unpinned = seen.unpinnable.map((name) =>
    hazard("outside", `setval sets sequence ${name} back, which ROLLBACK takes back only if Belay's role owns it`),
  );
  const probing = ({ done: "done", failed: "planned", unready: "never" } as const)[seen.outcome];
  return { probing, facts: [...factsOf(seen, request), ...unpinned], probed };
}
