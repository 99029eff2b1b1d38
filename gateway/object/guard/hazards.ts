import { enabledRules, expires, transitions } from "../../../capture/s3/lifecycle.ts";
import { isEnabled } from "../../../capture/s3/restore-bucket.ts";
import { childrenOf, findAll, rootOf, textOf, type XmlElement } from "../../../capture/s3/xml.ts";
import type { Hazard, HazardKind } from "../../../oracle/effect.ts";
import type { ObjectRequest } from "../exchange.ts";

type HazardFound = [kind: HazardKind, reason: string] | false | undefined;

const hazardsOf = (...findings: HazardFound[]): Hazard[] =>
  findings.flatMap((finding) => (finding ? [{ kind: finding[0], reason: finding[1] }] : []));

const opens = (what: string): HazardFound => [
  "outside",
  `it opens ${what} to others, who keep what they read or write meanwhile`,
];

/** What a write's headers do besides storing something. */
export function headerHazards({ headers }: ObjectRequest, subject: string): Hazard[] {
  const canned = headers["x-amz-acl"] ?? "private";
  const grants = Object.keys(headers).some((name) => name.startsWith("x-amz-grant-"));
  // Any lock but a legal hold ends by the clock, as an event hold does once it is lifted.
  const isRetained = Object.entries(headers).some(
    ([name, value]) => /^x-amz-object-lock-(?!legal-hold$)/.test(name) && value.toUpperCase() !== "OFF",
  );
  return hazardsOf(
    (grants || !/^(private|bucket-owner-.+)$/.test(canned)) && opens(subject),
    isRetained && ["outside", `object lock will keep ${subject} until a date that undo cannot bring forward`],
    headers["x-amz-object-lock-legal-hold"]?.toUpperCase() === "ON" && [
      "schema",
      `undo does not lift the legal hold on ${subject}`,
    ],
    headers["x-amz-bypass-governance-retention"]?.toLowerCase() === "true" && [
      "schema",
      `it overrides the retention of ${subject}, which undo does not set again`,
    ],
  );
}

export function aclHazards(document: string, subject: string): Hazard[] {
  const root = rootOf(document);
  const owner = textOf(findAll(root, "Owner")[0], "ID");
  const others = findAll(root, "Grantee").some(
    (grantee) => textOf(grantee, "ID") !== owner || textOf(grantee, "URI") || textOf(grantee, "EmailAddress"),
  );
  return hazardsOf(others && opens(subject));
}

interface Statement {
  Effect?: unknown;
  Principal?: unknown;
  NotPrincipal?: unknown;
}

function statementsOf(policy: string | undefined): Statement[] {
  try {
    return policy ? [JSON.parse(policy).Statement].flat().map(Object) : [];
  } catch {
    return [{}];
  }
}

function policyHazards(text: string, subject: string, before: string | undefined): Hazard[] {
  const statements = statementsOf(text);
  const isPublic = ({ Effect, Principal = "*" }: Statement) =>
    Effect !== "Deny" && JSON.stringify(Principal).includes("*");
  return hazardsOf(
    statements.some(isPublic) && opens(subject),
    (statements.length > 0 || statementsOf(before).some(({ Effect }) => Effect === "Deny")) && [
      "unproven",
      `the policy of ${subject} decides who has access, Belay's own undo included`,
    ],
  );
}

function lifecycleHazards(text: string, subject: string): Hazard[] {
  const rules = enabledRules(text);
  return hazardsOf(
    rules.some(expires) && ["uncaptured", `the store will delete objects of ${subject} by itself, with no image`],
    rules.some(transitions) && [
      "schema",
      `the store will move objects of ${subject} to another storage class, and undo does not move them back`,
    ],
  );
}

/** A rule counts an object's age from its upload, so one that comes to apply to an old object may act at once. */
export const retaggingHazards = (gained: XmlElement[], subject: string): Hazard[] =>
  hazardsOf(
    gained.some(expires) && ["uncaptured", `these tags let a lifecycle rule delete ${subject}, with no image`],
    gained.some(transitions) && [
      "schema",
      `these tags let a lifecycle rule move ${subject} to another storage class, and undo does not move it back`,
    ],
  );

function versioningHazards(text: string, subject: string, before: string | undefined): Hazard[] {
  const root = rootOf(text);
  const isWhole = isEnabled(text) && !textOf(root, "ExcludedPrefixes") && textOf(root, "ExcludeFolders") !== "true";
  return hazardsOf(
    !isWhole &&
      isEnabled(before) && [
        "uncaptured",
        `${subject} stops keeping versions, so what others overwrite meanwhile is lost`,
      ],
    before === undefined && ["schema", `versioning of ${subject} cannot be turned off again, only suspended`],
  );
}

/** What setting a bucket's subresource does that putting `before` back does not undo. `text` is empty for a DELETE. */
export function configHazards(config: string, text: string, subject: string, before: string | undefined): Hazard[] {
  const root = rootOf(text);
  const isSet = childrenOf(root).length > 0;
  if (text && config !== "policy" && !root)
    return hazardsOf(["unknown", `Belay cannot read the new ${config} of ${subject}`]);
  const flows = (what: string) =>
    hazardsOf(
      (isSet || before !== undefined) && [
        "outside",
        `it changes where ${subject} sends ${what}, and undo neither recalls nor makes up for them`,
      ],
    );
  switch (config) {
    case "policy":
      return policyHazards(text, subject, before);
    case "lifecycle":
      return lifecycleHazards(text, subject);
    case "versioning":
      return versioningHazards(text, subject, before);
    case "acl":
      return aclHazards(text, subject);
    case "replication":
      return flows("copies of its objects");
    case "notification":
      return flows("events");
    case "logging":
      return flows("access logs");
    case "object-lock":
      return hazardsOf([
        "outside",
        `object lock on ${subject} cannot be turned off, nor lifted from what is stored meanwhile`,
      ]);
    case "encryption":
      return hazardsOf(["unproven", `what others store in ${subject} meanwhile keeps the encryption that it got`]);
    case "abac":
      return hazardsOf([
        "unproven",
        `it decides whether the tags of ${subject} give access, Belay's own undo included`,
      ]);
    case "default-storage-class":
      return hazardsOf(["unproven", `what others store in ${subject} meanwhile keeps the storage class that it got`]);
    case "publicAccessBlock":
      return hazardsOf(childrenOf(root).filter((flag) => flag.text.trim() === "true").length < 4 && opens(subject));
    case "ownershipControls":
      return hazardsOf(textOf(root, "ObjectOwnership") !== "BucketOwnerEnforced" && opens(subject));
    default:
      return [];
  }
}
