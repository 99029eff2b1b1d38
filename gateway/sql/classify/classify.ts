import type { Hazard } from "../../../oracle/effect.ts";
import { AnswerCache, type Basis, Catalog } from "./catalog.ts";
import type { Statement } from "./parse.ts";
import { followFact } from "./reach/facts.ts";
import { followRoutineById } from "./reach/routines.ts";
import { type Probing, TOP, Walk } from "./reach/walk.ts";
import { Scratch } from "./scratch.ts";
import type { Fact } from "./syntax/facts.ts";
import type { Classification, Describe } from "./types.ts";

/** Each round trip goes one level deeper into views and functions. */
const MOST_ROUND_TRIPS = 100;

const canRollBack = ({ standalone, hazards }: Classification): boolean =>
  !standalone && !hazards.some(({ kind }) => kind === "outside" || kind === "unknown" || kind === "unproven");

/** The walk that gave up on a probe knows why, and the one without a probe does not. */
function withCauses(unprobed: Classification, { hazards: told }: Classification): Classification {
  const fuller = (hazard: Hazard): Hazard =>
    (hazard.kind === "unknown" && told.find(({ reason }) => reason.startsWith(`${hazard.reason}, `))) || hazard;
  return { ...unprobed, hazards: unprobed.hazards.map(fuller) };
}

/** Works out what the statements of one connection will do. */
export class Classifier {
  /** Of the latest classification. */
  basis: Basis = { questions: [], answers: [] };
  readonly #describe: Describe;
  #cache = new AnswerCache();
  #standardStrings = true;
  #invalidatedInTransaction = false;

  constructor(
    describe: Describe,
    private readonly scratch = new Scratch(),
    private readonly ownRoles: readonly string[] = [],
  ) {
    this.#describe = describe;
  }

  /** A caller that can run a probe says so, and comes back with what it found. */
  async classify(statement: Statement, probing: Probing = "never", found: Fact[] = []): Promise<Classification> {
    this.#standardStrings = statement.standardStrings;
    const scratch = await this.scratch.lookingAt(statement.facts);
    const { to, columnTypes } = statement.plainDdl?.is === "addition" ? statement.plainDdl : {};
    let takesAdditions: boolean | undefined;
    const start = (walk: Walk): void => {
      walk.follow([...statement.facts, ...found], TOP);
      if (to && this.scratch.isInProtected) takesAdditions = walk.ask("takes-additions", { ...to, columnTypes });
    };
    const mayProbe = statement.nests === true && this.scratch.isInProtected;
    let explored = await this.#explore(start, mayProbe ? probing : "never", scratch);
    if (explored.probe && !canRollBack(explored))
      explored = withCauses(await this.#explore(start, "never", scratch), explored);
    const classification = scratch.narrow(explored, statement.facts);
    if (takesAdditions) classification.takesAdditions = true;
    // Anything but a read may close a cursor, or give its name to another.
    const fetches = statement.facts.some((fact) => fact.is === "run" && fact.source === "cursor");
    if (classification.kind !== "read" && !fetches) this.#cache.cursors.clear();

    // The end of a transaction takes back its SET LOCAL, and a rollback its DDL too.
    const control = statement.control?.kind;
    if (control && !["begin", "savepoint", "release"].includes(control)) {
      classification.invalidatesCache = this.#invalidatedInTransaction;
      this.#invalidatedInTransaction &&= control === "rollback-to";
    } else this.#invalidatedInTransaction ||= classification.invalidatesCache;
    return classification;
  }

  /** The hazards of trigger functions that fired although no statement was seen to reach them. */
  async classifyTriggers(functionOids: number[]): Promise<Hazard[]> {
    const scope = { ...TOP, mode: "trigger", nested: true } as const;
    const start = (walk: Walk): void => functionOids.forEach((oid) => followRoutineById(oid, scope, walk));
    return (await this.#explore(start, "planned")).hazards;
  }

  forget(): void {
    this.#cache = new AnswerCache();
  }

  /** Walks as far as the answers in hand allow, asks for all that was missing, and starts again. */
  async #explore(start: (walk: Walk) => void, probing: Probing, scratch = this.scratch): Promise<Classification> {
    const catalog = new Catalog(this.#cache);
    const addedSchemas = new Set<string>();
    for (let trips = 0; ; trips++) {
      const schemasKnown = addedSchemas.size;
      const walk = new Walk(catalog, addedSchemas, this.#standardStrings, scratch, this.ownRoles, followFact, probing);
      start(walk);
      this.basis = catalog.basis;
      if (catalog.isComplete && addedSchemas.size === schemasKnown)
        return { ...walk.result.conclude(), ...(probing !== "never" && { probe: walk.result.probeRequest() }) };
      if (trips === MOST_ROUND_TRIPS) {
        walk.result.hazard("unknown", "its views and functions are nested too deeply to follow");
        return walk.result.conclude();
      }
      if (!catalog.isComplete) await catalog.fetch(this.#describe);
    }
  }
}
