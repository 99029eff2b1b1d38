import { z } from "zod";
import type { Catalog } from "../../authority/capabilities/catalog.ts";
import { UsageError } from "../../base/errors.ts";
import type { Logger } from "../../base/log.ts";
import type { Settings } from "../../base/settings.ts";
import type { Resources } from "../../capture/registry.ts";
import type { Resource } from "../../capture/resource.ts";
import type { ProtectedDatabase } from "../../capture/postgres/database.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { Policy } from "../../policy/policy.ts";
import type { Manifests } from "../manifests/manifests.ts";
import type { Origin } from "../manifests/specs.ts";

/** What the tools work with: the gateway's own parts, or those of a server that has opened the ledger itself. */
export interface ToolParts {
  settings: Settings;
  ledger: Ledger;
  policy: { readonly current: Policy };
  catalog: Catalog;
  log: Logger;
  database(): Promise<ProtectedDatabase>;
  resources(): Promise<Resources>;
  manifests(): Promise<Manifests>;
  /** The resources that keep images, also those that cannot be reached. */
  stores(): Promise<Resource[]>;
}

export type Call = ToolParts & { origin: Origin };

export interface Tool {
  description: string;
  /** `asks` leaves a request for a person, and changes no data. */
  access: "reads" | "asks" | "changes";
  input: z.ZodObject;
  answer(call: Call, input: unknown): Promise<object>;
}

export function tool<Shape extends z.ZodRawShape>(
  access: Tool["access"],
  description: string,
  shape: Shape,
  answer: (call: Call, input: z.output<z.ZodObject<Shape>>) => Promise<object>,
): Tool {
  // A misspelt `id` must not turn the undo of one action into that of the run.
  const input = z.strictObject(shape);
  return {
    access,
    description,
    input,
    async answer(call, given) {
      const { data, error } = input.safeParse(given);
      if (error) throw new UsageError(`The arguments are malformed: ${z.prettifyError(error)}`);
      return answer(call, data as z.output<z.ZodObject<Shape>>);
    },
  };
}

/** Another run's things get the same answer as those that do not exist. */
export async function own<Found extends { run: string }>(
  { ledger, origin }: Call,
  what: string,
  found: Found | undefined,
): Promise<Found> {
  if (found && (await ledger.family(origin.run)).includes(found.run)) return found;
  throw new UsageError(`Run ${origin.run} has no ${what}.`);
}
