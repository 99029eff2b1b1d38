import { isAbsolute, resolve } from "node:path";
import { z } from "zod";
import { parseBackendUrl } from "../../base/backend.ts";
import { Failure, Refused, UsageError } from "../../base/errors.ts";
import type { Settings } from "../../base/settings.ts";
import { liesIn, landing, located, overlap } from "../../capture/files/paths.ts";
import { confinementOf, sandboxOf } from "../shell/confinement.ts";
import { folderIdentity } from "../shell/paths.ts";
import type { KindDefinition, Rehearsal, Spec } from "./kind.ts";
import { KINDS } from "./kinds/index.ts";
import { ownPaths } from "./own-paths.ts";

export const MOST_EFFECTS = 20;

/** Who prepares, and from where. */
export interface Origin {
  run: string;
  /** What relative paths start from. */
  cwd?: string;
  /** From a caller that may be on another machine: `folderIdentity(cwd)` as it sees it. */
  cwdIdentity?: string;
  /** Set by a caller that has opened the home itself, and so has the admin role anyway. */
  isOperator?: boolean;
}

const manifestSchema = z.strictObject(
  {
    version: z.literal(1, "this Belay reads version 1").optional(),
    effects: z
      .array(z.looseObject({ kind: z.string() }))
      .min(1, "a manifest needs an effect")
      .max(MOST_EFFECTS, `a manifest holds at most ${MOST_EFFECTS} effects`),
  },
  { error: ({ code }) => (code === "invalid_type" ? 'it must have the form {"effects": [...]}' : undefined) },
);

function parsed<T>(schema: z.ZodType<T>, input: unknown, what: string): T {
  const { data, error } = schema.safeParse(input, {
    error: (issue) => (issue.input === undefined ? "it is missing" : undefined),
  });
  if (!error) return data;
  const faults = error.issues.map(({ path, message }) => [path.join("."), message].filter(Boolean).join(": "));
  throw new UsageError(`${what} is malformed: ${faults.slice(0, 5).join("; ")}.`);
}

export function definitionOf({ kind }: Spec): KindDefinition {
  const definition = KINDS.find(({ name }) => name === kind);
  if (definition) return definition;
  throw new UsageError(`No effect is of the kind ${kind}. The kinds are: ${KINDS.map(({ name }) => name).join(", ")}.`);
}

export const resourceIdOf = (spec: Spec): string => definitionOf(spec).resource(spec);

export const readSpecs = (manifest: unknown): Spec[] =>
  parsed(manifestSchema, manifest, "The manifest").effects.map((effect, at) =>
    parsed(definitionOf(effect).spec, effect, `Effect ${at + 1}`),
  );

/** A rehearsal needs no approval, so it must not lend an agent rights that its own role lacks. */
export function assertOwnRole(spec: Spec, { backendUrl, adminUrl }: Settings, { isOperator }: Origin): void {
  const definition = definitionOf(spec);
  if (isOperator || !definition.adminWork || !adminUrl) return;
  if (
    backendUrl &&
    parseBackendUrl(backendUrl, "BELAY_BACKEND_URL").user === parseBackendUrl(adminUrl, "BELAY_ADMIN_URL").user
  )
    return;
  throw new Refused(
    `Only an operator can prepare ${definition.describe(spec)}, because ${definition.adminWork} as the admin role. Ask the person you work for to run "belay prepare".`,
  );
}

/** As the system reads a path: `link/..` is the folder above the link's target. */
const walk = (start: string, given: string): string =>
  given.split("/").reduce((path, name) => resolve(name === ".." ? landing(path) : path, name), start);

const withheldFrom = ({ home }: Settings, run: string) => confinementOf(home, run)?.withheld ?? [];
const withheldError = (path: string) => new Refused(`${path} is hidden or read-only in the run's sandbox.`);

/** What an effect on a folder reaches is known only once it has been rehearsed. */
export function assertOwnReach({ reaches = [] }: Rehearsal, settings: Settings, run: string): void {
  const reached = withheldFrom(settings, run).find((one) => reaches.some(({ path }) => overlap(path, one)));
  if (reached) throw withheldError(reached);
}

/** The gateway works with the operator's rights, so it checks each path that a run hands it. */
export function locate(spec: Spec, settings: Settings, { run, cwd, cwdIdentity }: Origin): Spec {
  const sandbox = sandboxOf(settings.home, run);
  function place(given: string, last: "follow" | "keep"): string {
    const start = isAbsolute(given) ? "/" : cwd;
    if (!start || !isAbsolute(start)) throw new UsageError(`${given} has to be an absolute path.`);
    const path = (last === "follow" ? landing : located)(walk(start, given));
    if (sandbox !== undefined && !liesIn(path, sandbox))
      throw new Refused(`${given} is outside the run's working directory.`);
    if (ownPaths(settings).some((own) => liesIn(path, own))) throw new Refused(`${given} is Belay's own.`);
    if (withheldFrom(settings, run).some((one) => liesIn(path, one))) throw withheldError(given);
    if (cwd && cwdIdentity !== undefined && folderIdentity(cwd) !== cwdIdentity)
      throw new Failure(`The gateway does not see the agent's ${cwd}, so it cannot reach the files there.`);
    return path;
  }
  return definitionOf(spec).locate?.(spec, place) ?? spec;
}
