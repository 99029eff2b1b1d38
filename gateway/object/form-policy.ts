/** What a presigned POST allows: the signature over its policy, and the policy's conditions. */

import { createHmac } from "node:crypto";
import { parse, type ParseError } from "jsonc-parser";
import { z } from "zod";
import { checkAlgorithm, denied, parseCredential } from "./claim.ts";
import { S3Error } from "./exchange.ts";
import type { SizeRange } from "./form.ts";
import { invalid } from "./head.ts";
import { sameSignature, Signer, wrongSignature } from "./sigv4.ts";

type Fields = ReadonlyMap<string, string>;

/** S3's limit for one request. */
const MAX_FILE_BYTES = 5 * 2 ** 30;
const NEEDS_NO_CONDITION = /^(policy|x-amz-signature|awsaccesskeyid|signature|x-ignore-.*)$/;

const text = z.union([z.string(), z.number()]).transform(String);
const size = z.coerce.number().int().nonnegative();
const operator = z
  .string()
  .toLowerCase()
  .pipe(z.enum(["eq", "starts-with"]));
const Policy = z.object({
  expiration: z.iso.datetime({ offset: true }),
  conditions: z.array(
    z.union([
      z.tuple([z.literal("content-length-range"), size, size]),
      z.tuple([operator, z.string().startsWith("$"), text]),
      z.record(z.string(), text),
    ]),
  ),
});

/** Who says that they signed the form, and the test of that. boto3 signs with Version 2 unless it is told otherwise. */
export function formClaimOf(fields: Fields): { accessKeyId: string; verify(secret: string): void } {
  const policy = fields.get("policy");
  if (!policy) throw denied("a browser form needs a policy that is signed with a run's keys");
  const check = (expected: string, given = "") => {
    if (!sameSignature(expected, given)) throw wrongSignature("the form's policy");
  };
  const legacyKey = fields.get("awsaccesskeyid");
  if (legacyKey !== undefined) {
    const sign = (secret: string) => createHmac("sha1", secret).update(policy).digest("base64");
    return { accessKeyId: legacyKey, verify: (secret) => check(sign(secret), fields.get("signature")) };
  }
  const field = (name: string) => fields.get(`x-amz-${name}`) ?? "";
  const [credential, timestamp, signature] = [field("credential"), field("date"), field("signature")];
  checkAlgorithm(field("algorithm"));
  if (!credential || !signature) throw invalid("a form needs its x-amz-credential and x-amz-signature");
  const { accessKeyId, region } = parseCredential(credential, timestamp, "InvalidArgument");
  return { accessKeyId, verify: (secret) => check(new Signer(secret, timestamp, region).policy(policy), signature) };
}

function policyIn(fields: Fields): z.infer<typeof Policy> {
  const errors: ParseError[] = [];
  const json = Buffer.from(fields.get("policy") ?? "", "base64").toString();
  const policy = Policy.safeParse(parse(json, errors, { allowTrailingComma: true }));
  if (policy.success && errors.length === 0) return policy.data;
  throw new S3Error(400, "InvalidPolicyDocument", "belay: the policy must be JSON with an expiration and conditions");
}

/** Refuses fields that the policy does not allow, and gives the sizes that it allows the file. */
export function checkPolicy(fields: Fields, bucket: string, now: number): SizeRange {
  const { expiration, conditions } = policyIn(fields);
  if (Date.parse(expiration) < now) throw denied("the form's policy has expired");
  const range = { min: 0, max: MAX_FILE_BYTES };
  const covered = new Set<string>();

  function check(test: "eq" | "starts-with", given: string, wanted: string): void {
    const name = given.toLowerCase();
    const value = name === "bucket" ? bucket : (fields.get(name) ?? "");
    // A browser takes the last of several types.
    const values = name === "content-type" ? value.split(/, */) : [value];
    if (test === "eq" ? value !== wanted : !values.every((each) => each.startsWith(wanted)))
      throw denied(`the form's policy needs ${name} to ${test === "eq" ? "be" : "start with"} "${wanted}"`);
    covered.add(name);
  }

  for (const condition of conditions) {
    if (!Array.isArray(condition)) for (const [name, value] of Object.entries(condition)) check("eq", name, value);
    else if (condition[0] !== "content-length-range") check(condition[0], condition[1].slice(1), condition[2]);
    else Object.assign(range, { min: Math.max(range.min, condition[1]), max: Math.min(range.max, condition[2]) });
  }
  const extra = [...new Set(["bucket", ...fields.keys()])].filter(
    (name) => !covered.has(name) && !NEEDS_NO_CONDITION.test(name),
  );
  if (extra.length > 0) throw denied(`the form's policy has no condition for: ${extra.join(", ")}`);
  return range;
}
