import { LRUCache } from "lru-cache";
import { quotedParts } from "../../../base/sql-lexer.ts";
import type { Statement } from "../classify/parse.ts";
import type { Scratch } from "../classify/scratch.ts";
import { type Fact, OWN_SCHEMA } from "../classify/syntax/facts.ts";
import type { Report } from "../wire/report.ts";

/** Every dump sets both before its first object, and pg_restore does on each of its connections. */
const PREAMBLE = ["SELECT pg_catalog.set_config('search_path', '', false)", "SET check_function_bodies = false"];

const CAPTURE_TRIGGERS = ["belay_capture", "belay_truncate"];

const NOTICE: Report = {
  severity: "NOTICE",
  code: "00000",
  message: `belay: this dump holds schema ${OWN_SCHEMA} and its triggers, which are passed over`,
  hint: `The restored tables get their triggers anyway. pg_dump --exclude-schema=${OWN_SCHEMA} leaves out the rest.`,
};

/** The runs that have had the notice lately, since a parallel restore has several connections. */
const told = new LRUCache<string, true>({ max: 1000, ttl: 60 * 60_000 });

/** Undefined for a fact that changes nothing. */
function changesOnlyOwn(fact: Fact): boolean | undefined {
  if (fact.is === "write") return fact.table.schema === OWN_SCHEMA;
  if (fact.is === "block" || fact.is === "run") return false;
  if (fact.is === "call" && fact.target.name === "setval")
    return fact.texts?.[0]?.startsWith(`${OWN_SCHEMA}.`) === true;
  if (fact.is !== "change") return undefined;
  const { type, schema, name, member } = fact.object;
  if (member?.type === "trigger" && CAPTURE_TRIGGERS.includes(member.name)) return true;
  return (type === "schema" ? name : schema) === OWN_SCHEMA;
}

function withoutLeadingComments(sql: string): string {
  let first = 0;
  for (const { kind, start, end } of quotedParts(sql, true)) {
    if (kind !== "comment" || sql.slice(first, start).trim()) break;
    first = end;
  }
  return sql.slice(first).trimStart();
}

/** What Postgres would have answered, had the statement found nothing to do. */
function tagOf(sql: string): string {
  const [verb = "", noun] = sql
    .toUpperCase()
    .split(/\s+/, 5)
    .filter((word) => !/^(OR|REPLACE|UNIQUE|UNLOGGED|CONSTRAINT)$/.test(word));
  if (/^(CREATE|ALTER|DROP)$/.test(verb)) return `${verb} ${noun}`;
  if (/^(COPY|SELECT|UPDATE|DELETE)$/.test(verb)) return `${verb} 0`;
  return { INSERT: "INSERT 0 0", TRUNCATE: "TRUNCATE TABLE" }[verb] ?? verb;
}

/**
 * A dump of a protected database holds Belay's own objects. No run may change them, and the database has them already,
 * so a connection that is restoring a dump has those statements passed over instead of refused.
 */
export class Restore {
  #awaited = PREAMBLE;
  #hasTold = false;

  constructor(
    private readonly run: string,
    private readonly scratch: Scratch,
  ) {}

  /** Is shown each statement of a query. Undefined for one that is to be judged as usual. */
  passOver({ text, facts }: Statement): { tag: string; notice?: Report } | undefined {
    if (this.#awaited.length > 0) {
      this.#awaited = this.#awaited.filter((line) => !text.endsWith(line));
      return undefined;
    }
    const targets = facts.flatMap((fact) => changesOnlyOwn(fact) ?? []);
    if (!this.scratch.isInProtected || targets.length === 0 || targets.includes(false)) return undefined;

    const tag = tagOf(withoutLeadingComments(text));
    const tells = !this.#hasTold && (tag === "CREATE SCHEMA" || !told.has(this.run));
    this.#hasTold ||= tells;
    told.set(this.run, true);
    return { tag, ...(tells && { notice: NOTICE }) };
  }
}
