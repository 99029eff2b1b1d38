import { type ObjectRef, type Place, urlOf } from "../../../capture/s3/state.ts";
import type { Effect, Hazard } from "../../../oracle/effect.ts";
import type { ObjectRequest } from "../exchange.ts";
import { batchOf, versionOf } from "./batch.ts";
import { aclHazards, headerHazards } from "./hazards.ts";
import { copySourceOf, mentionsBucket, reachOf, renameSourcesOf } from "./names.ts";
import { isRead, type Kind, type Route } from "./routes.ts";

/** All that a request's own words say of it. */
export interface Operation extends Pick<Route, "kind" | "subresource"> {
  bucket: string;
  /** The objects that it names. */
  objects: ObjectRef[];
  /** What it copies. */
  source?: ObjectRef;
  /** Its body, unless that is an object's bytes. */
  text: string;
  effects: Effect[];
  hazards: Hazard[];
}

/** Policy's word for each kind, and whether the objects that it names count as rows. */
const OPS: Record<Exclude<Kind, "other">, [op: string, counts?: true]> = {
  read: ["select"],
  "list-buckets": ["select"],
  "start-upload": ["put"],
  part: ["put"],
  abort: ["alter"],
  put: ["put", true],
  copy: ["put", true],
  complete: ["put", true],
  delete: ["delete", true],
  "delete-many": ["delete", true],
  tags: ["update", true],
  acl: ["update", true],
  lock: ["update", true],
  thaw: ["alter"],
  "create-bucket": ["create"],
  "delete-bucket": ["drop"],
  configure: ["alter"],
};

/** An unknown request is matched as all that its method could mean. */
function opsOf(request: ObjectRequest, kind: Kind): [op: string, counts?: true][] {
  if (kind !== "other") return [OPS[kind]];
  if (isRead(request)) return [OPS.read];
  const deletes = request.method === "DELETE";
  if (request.key !== null) return [deletes ? OPS.delete : OPS.put, ["update"]];
  return deletes ? [["drop"], ["alter"]] : [["alter"], ["create"]];
}

function effectOn(place: Place, op: string, counts = false): Effect {
  const { bucket, key } = place;
  const subject = `${key === undefined ? "bucket" : "object"} ${urlOf(place)}`;
  return { tool: "s3", op, subject, bucket, key, ...(counts && { rows: 1 }) };
}

function reaches(request: ObjectRequest, { kind, unknownParts }: Route, places: Place[], text: string, vault: string) {
  const reasons = places.flatMap((place) => reachOf(place, vault, request.literal) ?? []);
  if (mentionsBucket(text, vault)) reasons.push(`it names the bucket ${vault}, Belay's vault, which no run may touch`);
  // At the service, MinIO hands out credentials and streams every bucket's events. A batch has to be read to be judged.
  if (unknownParts.length > 0 && (request.bucket === null || (kind === "other" && request.query.has("delete"))))
    reasons.push(`Belay does not know ${unknownParts[0]}, which might reach its vault`);
  return reasons;
}

/** `body` is needed for every request but an upload. */
export function classify(request: ObjectRequest, route: Route, body: Buffer | undefined, vault: string): Operation {
  const { kind, subresource, unknownParts } = route;
  const { key, query, headers } = request;
  const bucket = request.bucket ?? "";
  const text = body?.toString() ?? "";
  const named = key === null ? [] : [{ bucket, key, versionId: versionOf(query.get("versionId")) }];
  const objects = kind === "delete-many" && body ? batchOf(bucket, body, request.literal) : named;
  const places: Place[] = objects.length > 0 ? objects : request.bucket === null ? [] : [{ bucket }];
  const subject = urlOf(named[0] ?? { bucket });

  const [copied, renamed] = [headers["x-amz-copy-source"], headers["x-amz-rename-source"]];
  const sources = copied === undefined ? [] : [copySourceOf(copied)];
  const moved = renamed === undefined ? [] : renameSourcesOf(renamed, bucket);
  const forbidden = reaches(request, route, [...places, ...sources, ...moved], text, vault);

  const hazards: Hazard[] = [
    ...forbidden.map((reason): Hazard => ({ kind: "forbidden", reason })),
    ...unknownParts.map((part): Hazard => ({ kind: "unknown", reason: `Belay does not know what ${part} does` })),
  ];
  if (!isRead(request)) hazards.push(...headerHazards(request, subject));
  if (kind === "acl") hazards.push(...aclHazards(text, subject));
  if (kind === "lock")
    hazards.push({
      kind: subresource === "retention" ? "outside" : "schema",
      reason: `undo does not put back the ${subresource} of ${subject}`,
    });
  if (kind === "thaw")
    hazards.push({
      kind: "outside",
      reason: `fetching ${subject} from its archive is charged for, and cannot be called off`,
    });

  const effects = [
    ...opsOf(request, kind).flatMap(([op, counts]) =>
      request.bucket === null
        ? [{ tool: "s3", op, subject: "the list of buckets" }]
        : places.map((place) => effectOn(place, op, counts)),
    ),
    ...sources.map((source) => effectOn(source, "select")),
    ...moved.map((source) => effectOn(source, "delete")),
  ];
  return { kind, subresource, bucket, objects, source: sources[0], text, effects, hazards };
}
