import { CONFIG_LISTS, CONFIGS } from "../../../capture/s3/buckets.ts";
import type { ObjectRequest } from "../exchange.ts";

export type Kind =
  | "read"
  | "list-buckets"
  | "start-upload"
  | "part"
  | "abort"
  | "put"
  | "copy"
  | "complete"
  | "delete"
  | "delete-many"
  | "tags"
  | "acl"
  | "lock"
  | "thaw"
  | "create-bucket"
  | "delete-bucket"
  | "configure"
  | "other";

export interface Route {
  kind: Kind;
  /** The subresource that selects it. */
  subresource?: string;
  /** What Belay does not understand about the request. */
  unknownParts: string[];
}

type Level = "service" | "bucket" | "object";
type Row = [level: Level, methods: string, subresources: string[], kind: Kind, parameters?: string];

const OVERRIDES = "cache-control content-disposition content-encoding content-language content-type expires";
const OF_READS = `versionId partNumber ${OVERRIDES.replaceAll(/\S+/g, "response-$&")}`;
const OF_LISTS = "prefix delimiter encoding-type max-keys metadata";
const SETTINGS = Object.keys(CONFIGS);
const REMOVABLE = SETTINGS.filter((name) => CONFIGS[name] === null);

/** "" stands for no subresource. */
const ROWS: Row[] = [
  ["service", "GET HEAD", [""], "list-buckets", "prefix max-buckets continuation-token bucket-region"],
  ["bucket", "GET HEAD", [""], "read", `${OF_LISTS} list-type marker continuation-token start-after fetch-owner`],
  ["bucket", "GET", ["versions"], "read", `${OF_LISTS} key-marker version-id-marker`],
  ["bucket", "GET", ["uploads"], "read", `${OF_LISTS} key-marker upload-id-marker max-uploads`],
  ["bucket", "GET", [...SETTINGS, "location", "policyStatus"], "read"],
  ["bucket", "GET", CONFIG_LISTS, "read", "id continuation-token"],
  ["bucket", "PUT", [""], "create-bucket"],
  ["bucket", "DELETE", [""], "delete-bucket"],
  ["bucket", "PUT", SETTINGS, "configure"],
  ["bucket", "DELETE", REMOVABLE, "configure"],
  ["bucket", "POST", ["delete"], "delete-many"],
  ["object", "GET HEAD", [""], "read", OF_READS],
  ["object", "GET", ["acl", "tagging", "retention", "legal-hold", "attributes", "torrent"], "read", "versionId"],
  ["object", "GET", ["uploadId"], "read", "max-parts part-number-marker encoding-type"],
  ["object", "POST", ["select"], "read", "select-type"],
  ["object", "PUT", [""], "put"],
  ["object", "DELETE", [""], "delete", "versionId"],
  ["object", "POST", ["uploads"], "start-upload"],
  ["object", "PUT", ["uploadId"], "part", "partNumber"],
  ["object", "POST", ["uploadId"], "complete"],
  ["object", "DELETE", ["uploadId"], "abort"],
  ["object", "PUT DELETE", ["tagging"], "tags", "versionId"],
  ["object", "PUT", ["acl"], "acl", "versionId"],
  ["object", "PUT", ["retention", "legal-hold"], "lock", "versionId"],
  ["object", "POST", ["restore"], "thaw", "versionId"],
];

const ROUTES = new Map(
  ROWS.flatMap(([level, methods, subresources, kind, parameters = ""]) =>
    methods
      .split(" ")
      .flatMap((method) =>
        subresources.map(
          (name) => [`${level} ${method} ${name}`, { kind, parameters: ["x-id", ...parameters.split(" ")] }] as const,
        ),
      ),
  ),
);
const SUBRESOURCES = new Set(ROWS.flatMap(([, , subresources]) => subresources).filter(Boolean));

const KNOWN_HEADERS = [
  "meta-(?!snowball-|minio-snowball-).*",
  "acl|grant-.+|object-ownership|tagging|(tagging|metadata)-directive|storage-class|website-redirect-location",
  "checksum-.+|sdk-checksum-algorithm|mp-object-size|if-match-.+|copy-source(-.+)?|server-side-encryption(-.+)?",
  "object-lock-.+|bucket-object-lock-enabled|bypass-governance-retention|transition-default-minimum-object-size",
  "request-payer|(source-)?expected-bucket-owner|api-version|max-parts|part-number-marker|(optional-)?object-attributes",
];
const isKnownHeader = (name: string): boolean => !name.startsWith("x-") || KNOWN.test(name);
const KNOWN = new RegExp(`^x-amz-(${KNOWN_HEADERS.join("|")})$`);

export const isRead = ({ method }: ObjectRequest): boolean => method === "GET" || method === "HEAD";

/**
 * Stores differ on what they make of anything else: MinIO takes an unknown subresource for none, so that the DELETE
 * of one deletes the object or the bucket.
 */
export function routeOf(request: ObjectRequest): Route {
  const { method, bucket, key, query, headers } = request;
  const level = bucket === null ? "service" : key === null ? "bucket" : "object";
  const named = [...query.keys()].filter((name) => SUBRESOURCES.has(name));
  const [subresource] = named;
  const unknownParts = Object.keys(headers).flatMap((name) => (isKnownHeader(name) ? [] : [`the header ${name}`]));
  const found = named.length > 1 ? undefined : ROUTES.get(`${level} ${method} ${subresource ?? ""}`);
  const isCopy = headers["x-amz-copy-source"] !== undefined;
  // Without a part's number, MinIO stores the body as the whole object.
  const isPartless = found?.kind === "part" && !/^\d+$/.test(query.get("partNumber") ?? "");
  if (!found || isPartless || (isCopy && found.kind !== "put" && found.kind !== "part")) {
    const what = `${method} of the ${level}${named.length > 0 ? ` with ?${named.join("&")}` : ""}${isCopy ? " and a copy source" : ""}`;
    return { kind: "other", subresource, unknownParts: [what, ...unknownParts] };
  }
  for (const name of query.keys())
    if (name !== subresource && !found.parameters.includes(name)) unknownParts.push(`the parameter ${name}`);
  const kind = isCopy && found.kind === "put" ? "copy" : found.kind;
  // A batch keeps its kind, so that its keys are still read, judged and captured.
  return {
    kind: unknownParts.length > 0 && kind !== "delete-many" && kind !== "list-buckets" ? "other" : kind,
    subresource,
    unknownParts,
  };
}
