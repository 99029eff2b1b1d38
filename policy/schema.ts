import { z } from "zod";
import { BUILTIN_IDS } from "./builtins.ts";
import { compileGlobs, expandBraces, splitList } from "./glob.ts";
import { isTablePattern } from "./table-pattern.ts";

/** A misspelt matcher would otherwise widen its rule without a word. */
function closedObject<Shape extends z.ZodRawShape>(shape: Shape) {
  return z.strictObject(shape, {
    error: (issue) =>
      issue.code === "unrecognized_keys"
        ? `has the unknown key "${issue.keys.join('", "')}"; the keys are ${Object.keys(shape).join(", ")}`
        : "must be an object",
  });
}

const text = z.string("must be text").trim().min(1, "must not be empty");

/** `split` where no name can hold a comma. */
const oneOrList = (item: z.ZodString, split?: "split") =>
  z
    .preprocess(
      (value) => [value].flat().flatMap((one: unknown) => (split && typeof one === "string" ? splitList(one) : [one])),
      z.array(item).min(1, "must not be an empty list"),
    )
    .optional();

const count = z.int("must be a whole number, without quotes").min(0, "must not be negative").optional();

const OPERATIONS = ["select", "insert", "update", "delete", "truncate", "create", "alter", "drop", "put", "call"];

/** A misspelt operation or tool would make a rule that never matches. */
const operation = text.refine(
  (glob) => expandBraces(glob).every((one) => OPERATIONS.some((name) => compileGlobs([one], "any").test(name))),
  { error: ({ input }) => `is ${JSON.stringify(input)}, but must match one of: ${OPERATIONS.join(", ")}` },
);
const tool = text.regex(/^(?!mcp$)[!-~]*[\w*?}]$/i, "must be sql, s3, shell or the name of an MCP tool");
const place = text.regex(/^(?!s3:\/\/)/i, "must not be a URL: give bucket and key apart");

const BAD_TABLE =
  "must be NAME or SCHEMA.NAME, as a glob and not a regular expression; double-quote a name with other signs in it";
const yesOrNo = z.boolean("must be true or false, without quotes").optional();

const matchers = closedObject({
  tool: oneOrList(tool, "split"),
  op: oneOrList(operation, "split"),
  table: oneOrList(text.refine(isTablePattern, BAD_TABLE)),
  database: oneOrList(text, "split"),
  bucket: oneOrList(text.regex(/^[^/]*$/, "must be a bucket's name alone, with no s3:// and no key"), "split"),
  key: oneOrList(place),
  path: oneOrList(place),
  noWhere: yesOrNo,
  minRows: count,
  minRunRows: count,
}).refine(
  ({ table, database, bucket, key, path }) => [table ?? database, bucket ?? key, path].filter(Boolean).length < 2,
  {
    error: "can never hold, since nothing is more than one of a table, an object and a file. Write a rule for each",
  },
);

const VERDICT_NAMES = ["allow", "warn", "require_approval", "block"] as const;
const badVerdict = `must be one of: ${VERDICT_NAMES.join(", ")}`;
const verdict = z
  .string(badVerdict)
  .trim()
  .toLowerCase()
  .pipe(z.enum(VERDICT_NAMES, { error: ({ input }) => `is ${JSON.stringify(input)}, but ${badVerdict}` }))
  .transform((name) => (name === "require_approval" ? "hold" : name));

const approvers = z.int("must be a whole number, without quotes").min(1, "must be at least 1").optional();

const rule = closedObject({
  id: text,
  match: matchers.optional(),
  verdict,
  reason: text.optional(),
  approvers,
  signWith: z.enum(["any", "command-line"], "must be any or command-line").optional(),
}).superRefine(({ id, match, ...ruling }, context) => {
  const fault = (key: string, message: string) => context.addIssue({ code: "custom", path: [key], message });
  for (const key of ["approvers", "signWith"] as const)
    if (ruling[key] && ruling.verdict !== "hold") fault(key, "needs the verdict require_approval");
  if (BUILTIN_IDS.some((builtin) => builtin === id)) {
    if (match) fault("match", "cannot be set for a built-in: only its verdict and reason can");
  } else if (/^builtin-/i.test(id)) fault("id", `names no built-in; they are ${BUILTIN_IDS.join(", ")}`);
  else if (!match) fault("match", "is missing");
});

const rules = z.array(rule, "must be a list of rules").superRefine((list, context) => {
  for (const [index, { id }] of list.entries()) {
    const first = list.findIndex((other) => other.id === id);
    if (first < index)
      context.addIssue({ code: "custom", path: [index, "id"], message: `is also that of rule ${first + 1}` });
  }
});

const tables = z.record(
  text.refine(isTablePattern),
  closedObject({
    role: z.enum(["log", "data"], "must be log or data").optional(),
    stamps: z
      .preprocess(
        (value) => (typeof value === "string" ? splitList(value) : value),
        z.array(text, "must be a list of columns"),
      )
      .optional(),
    replay: yesOrNo,
  }),
  { error: ({ code }) => (code === "invalid_key" ? BAD_TABLE : "must be an object, with a key for each table") },
);

export const policyFileSchema = closedObject({ rules: rules.optional(), tables: tables.optional() })
  .refine((file) => file.rules ?? file.tables, { path: ["rules"], error: "must be a list of rules" })
  .transform((file) => ({ rules: file.rules ?? [], tables: file.tables ?? {} }));

export type Matchers = z.output<typeof matchers>;
export type TableDefinitions = z.output<typeof tables>;
export type PolicyFile = z.output<typeof policyFileSchema>;
