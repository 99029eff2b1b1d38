import { hash } from "node:crypto";
import {
  type BucketLocationConstraint,
  CreateBucketCommand,
  DeleteBucketPolicyCommand,
  GetBucketPolicyCommand,
  HeadBucketCommand,
  PutBucketPolicyCommand,
  type S3Client,
} from "@aws-sdk/client-s3";
import { DEFAULT_REGION } from "../../base/s3-settings.ts";
import { onStatus } from "./faults.ts";
import { sorted, type StoredBucket } from "./state.ts";
import { childrenOf, nameOf, rootOf, textOf } from "./xml.ts";

const document = (name: string, content = ""): string =>
  `<${name} xmlns="http://s3.amazonaws.com/doc/2006-03-01/">${content}</${name}>`;

/**
 * The subresources that Belay restores, each with the document that switches it off, or null where a DELETE does.
 * MinIO takes the DELETE of any other for the deletion of the bucket. Those that others depend on come first.
 */
export const CONFIGS: Record<string, string | null> = {
  ownershipControls: null,
  publicAccessBlock: null,
  versioning: document("VersioningConfiguration", "<Status>Suspended</Status>"),
  "object-lock": document("ObjectLockConfiguration"),
  encryption: null,
  acl: document("AccessControlPolicy"),
  tagging: null,
  // Once it is on, tags can no longer be put in this way.
  abac: document("AbacStatus", "<Status>Disabled</Status>"),
  "default-storage-class": document(
    "DefaultStorageClassConfiguration",
    "<DefaultStorageClass>STANDARD</DefaultStorageClass>",
  ),
  cors: null,
  website: null,
  lifecycle: null,
  replication: null,
  logging: document("BucketLoggingStatus"),
  notification: document("NotificationConfiguration"),
  accelerate: document("AccelerateConfiguration", "<Status>Suspended</Status>"),
  requestPayment: document("RequestPaymentConfiguration", "<Payer>BucketOwner</Payer>"),
  policy: null,
};

/** What a store shows for these where they were never set. */
const AS_CREATED: Record<string, [element: string, value: string]> = {
  requestPayment: ["Payer", "BucketOwner"],
  abac: ["Status", "Disabled"],
  "default-storage-class": ["DefaultStorageClass", "STANDARD"],
};

/** Subresources that Belay keeps no image of. Most hold many documents, each under an id. */
export const CONFIG_LISTS = ["analytics", "intelligent-tiering", "inventory", "metrics", "metadataConfiguration"];

/** A store may print a policy's lists in another order each time. */
function ordered(_name: string, value: unknown): unknown {
  if (Array.isArray(value)) return value.every((item) => typeof item === "string") ? value.toSorted() : value;
  return value && typeof value === "object" ? Object.fromEntries(sorted(Object.entries(value))) : value;
}

/** Undefined for a document that sets nothing. */
export function meaningful(name: string, text: string): string | undefined {
  if (name === "policy") return text ? JSON.stringify(JSON.parse(text, ordered)) : undefined;
  const root = rootOf(text);
  // A store that does not know the subresource lists the bucket.
  if (!root || nameOf(root) === "ListBucketResult") return undefined;
  if (name === "acl" && !textOf(root, "ID")) return undefined;
  const usual = AS_CREATED[name];
  if (usual && textOf(root, usual[0]) === usual[1]) return undefined;
  const isSet = childrenOf(root).some((child) => nameOf(child) !== "IsTruncated");
  return isSet ? text.replace(/^<\?xml[^>]*>\s*/, "") : undefined;
}

/** The SDK's commands for a policy carry their document as text, so they serve any subresource without loss. */
const toSubresource =
  (name: string) =>
  <Arguments extends { request: unknown }, Result>(next: (args: Arguments) => Result) =>
  (args: Arguments): Result => {
    Object.assign(args.request as object, { query: { [name]: "" } });
    return next(args);
  };

export class Buckets {
  constructor(private readonly client: S3Client) {}

  /** Null if there is no such bucket. */
  async regionOf(Bucket: string): Promise<string | null> {
    const head = await this.client.send(new HeadBucketCommand({ Bucket })).catch(onStatus([404], null));
    return head && (head.BucketRegion ?? (await this.client.config.region()));
  }

  async observe(bucket: string): Promise<StoredBucket | null> {
    const region = await this.regionOf(bucket);
    if (region === null) return null;
    const names = Object.keys(CONFIGS);
    const found = await Promise.all(names.map((name) => this.config(bucket, name).catch(onStatus([403], null))));
    const configs = Object.fromEntries(names.flatMap((name, at) => (found[at] ? [[name, found[at]]] : [])));
    return { region, configs, withheld: names.filter((_, at) => found[at] === null) };
  }

  /** Undefined where it is not set, or the store has no such thing. */
  async config(Bucket: string, name: string): Promise<string | undefined> {
    const command = new GetBucketPolicyCommand({ Bucket });
    command.middlewareStack.add(toSubresource(name), { step: "build" });
    // Few stores know these, and some take the very name for a bad request.
    const absent = name in AS_CREATED ? [400, 404, 405, 501] : [404, 405, 501];
    const found = await this.client.send(command).catch(onStatus(absent, undefined));
    return meaningful(name, found?.Policy ?? "");
  }

  async configure(Bucket: string, name: string, text: string | undefined): Promise<void> {
    const Policy = text ?? CONFIGS[name];
    if (Policy === undefined) throw new Error(`Belay does not restore a bucket's ${name}.`);
    if (Policy === null) {
      const command = new DeleteBucketPolicyCommand({ Bucket });
      command.middlewareStack.add(toSubresource(name), { step: "build" });
      await this.client.send(command).catch(onStatus([404], undefined));
    } else {
      const command = new PutBucketPolicyCommand({ Bucket, Policy, ContentMD5: hash("md5", Policy, "base64") });
      command.middlewareStack.add(toSubresource(name), { step: "build" });
      await this.client.send(command);
    }
  }

  async create(Bucket: string, region: string, locked = false): Promise<void> {
    const LocationConstraint = region as BucketLocationConstraint;
    const where = region === DEFAULT_REGION ? {} : { CreateBucketConfiguration: { LocationConstraint } };
    await this.client.send(
      new CreateBucketCommand({ Bucket, ObjectLockEnabledForBucket: locked || undefined, ...where }),
    );
  }
}
