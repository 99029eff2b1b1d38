// What a page may ask about, as it is checked on arrival.
import { z } from "zod";
import { Refused } from "../../base/errors.ts";
import type { UndoOptions } from "../../recovery/undo.ts";
import { word } from "../run-api.ts";
import type { ConsoleParts } from "./parts.ts";

export const id = z.string().regex(/^[\w-]{1,100}$/, "is not the id of a run, an action or a manifest");
export const digest = z.string().min(64).max(100);
export const time = z.iso.datetime().transform((text) => new Date(text));
export const filled = word.trim().min(1).max(2000);

export const undoQuestion = z
  .object({
    id,
    since: time.optional(),
    until: time.optional(),
    tables: z.array(filled).min(1).optional(),
    columns: z.array(filled).min(1).optional(),
    where: filled.optional(),
    exact: z.boolean().optional(),
    onConflict: z.enum(["abort", "skip"]).default("abort"),
    resolutions: z.record(id, z.enum(["keep", "restore", "subtract"])).default({}),
  })
  .refine(({ where, tables }) => !where || tables?.length === 1, "A condition is about the rows of exactly one table.")
  .refine(({ since, until }) => !since || !until || since <= until, "The window ends before it begins.");

export function undoOptionsOf({ keyId }: ConsoleParts, question: z.output<typeof undoQuestion>): UndoOptions {
  const { tables, columns, where, resolutions, ...options } = question;
  if (where && !keyId) throw new Refused("A condition is SQL that Belay runs, so sign in with a passkey to give one.");
  return {
    ...options,
    direction: "undo",
    selection: tables || columns ? { tables, columns, where } : undefined,
    resolutions: new Map(Object.entries(resolutions)),
  };
}
