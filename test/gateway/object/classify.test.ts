import { expect, test } from "vitest";
import { grantsOf } from "../../../capture/s3/objects.ts";
import { classify } from "../../../gateway/object/guard/classify.ts";
import { configHazards } from "../../../gateway/object/guard/hazards.ts";
import { routeOf } from "../../../gateway/object/guard/routes.ts";

function classified(line: string, headers = {}, body = "", literal = false) {
  const [, method, bucket, key, search] = /^(\w+) \/([^/?]*)\/?([^?]*)\??(.*)$/.exec(line)!;
  const query = new Map(new URLSearchParams(search));
  const request = {
    run: "run",
    method,
    bucket: bucket || null,
    key: key || null,
    query,
    headers,
    size: 0,
    literal,
  } as never;
  return classify(request, routeOf(request), Buffer.from(body), "vault");
}
const batch = (...entries) => `<Delete>${entries.map((entry) => `<Object>${entry}</Object>`).join("")}</Delete>`;
const COPY = { "x-amz-copy-source": "data/from" };

test.each([
  ["GET /", {}, "list-buckets: select"],
  ["GET /data?list-type=2&prefix=a", {}, "read: select"],
  ["GET /data/k?versionId=1&response-content-type=a&x-id=GetObject", {}, "read: select"],
  ["POST /data/k?select&select-type=2", {}, "read: select"],
  ["PUT /data/k", { "x-amz-meta-a": "1", "x-amz-acl": "private" }, "put: put"],
  ["PUT /data/k", COPY, "copy: put select"],
  ["PUT /data/k?partNumber=1&uploadId=u", COPY, "part: put select"],
  ["DELETE /data/k?versionId=1", {}, "delete: delete"],
  ["DELETE /data/k?tagging", {}, "tags: update"],
  ["DELETE /data?lifecycle", {}, "configure: alter"],
  ["DELETE /data", {}, "delete-bucket: drop"],
  ["PUT /data/k", { "x-amz-acl": "public-read" }, "put: put: outside"],
  ["PUT /data/k", { "x-amz-object-lock-mode": "COMPLIANCE" }, "put: put: outside"],
  ["PUT /data/k?retention", {}, "lock: update: outside"],
  ["PUT /data/k?legal-hold", {}, "lock: update: schema"],
  ["POST /data/k?restore", {}, "thaw: alter: outside"],
  ["GET /data/k?lambdaArn=a", {}, "other: select: unknown"],
  ["DELETE /data?versioning", {}, "other: drop alter: unknown"],
  ["DELETE /data/k?acl", {}, "other: delete update: unknown"],
  ["PUT /data/k?tagging&acl", {}, "other: put update: unknown"],
  ["PUT /data/k?retention", COPY, "other: put update select: unknown"],
  ["PUT /data/k?uploadId=u", {}, "other: put update: unknown"],
  ["PUT /data/k?versionId=1", {}, "other: put update: unknown"],
  ["PUT /data/k", { "x-amz-write-offset-bytes": "1" }, "other: put update: unknown"],
  ["PUT /data/k", { "x-amz-meta-snowball-auto-extract": "true" }, "other: put update: unknown"],
  ["DELETE /data", { "x-minio-force-delete": "true" }, "other: drop alter: unknown"],
  ["PUT /data/k?renameObject", { "x-amz-rename-source": "old" }, "other: put update delete: unknown"],
])("%s %o is %s", (line, headers, expected) => {
  const { kind, effects, hazards } = classified(line, headers);
  const parts = [kind, effects.map(({ op }) => op).join(" "), [...new Set(hazards.map((one) => one.kind))].join(" ")];
  expect(parts.filter(Boolean).join(": ")).toBe(expected);
});

test.each([
  ["GET /VAULT/k", {}, ""],
  ["GET /data-abc-s3alias/k", {}, ""],
  ["POST /", {}, "Action=AssumeRole"],
  ["GET /?events=s3:*", {}, ""],
  ["PUT /data/k?renameObject", { "x-amz-rename-source": "/vault/k" }, ""],
  ["PUT /data/k?tagging", { "x-amz-copy-source": "vault/k" }, ""],
  ["POST /data?delete", {}, batch("<Key>..\\vault\\k</Key>")],
  ["POST /data?delete&acl", {}, batch("<Key>k</Key>")],
  ["PUT /data?replication", {}, "<R><Destination><Bucket>arn:aws:s3:::vault</Bucket></Destination></R>"],
  ["PUT /data?logging&x", {}, "<L><TargetBucket>&#118;ault</TargetBucket></L>"],
])("%s %o %s might reach the vault", (line, headers, body) => {
  expect(classified(line, headers, body).hazards[0]?.kind).toBe("forbidden");
});

test("a batch's keys are read as XML defines them, once each", () => {
  const body = batch(
    "<Key> a&amp;&#xe9;<![CDATA[<b>]]><!-- -->c</Key>",
    "<Key>k</Key>",
    "<Key>k</Key>",
    "<Key>a//b</Key>",
  );
  expect(classified("POST /data?delete", {}, body, true).effects.map(({ key }) => key)).toEqual([
    " a&é<b>c",
    "k",
    "a//b",
  ]);
});

test.each([
  batch("<Key>a</Key><Key>b</Key>"),
  batch("<Key>a<b/>c</Key>"),
  batch("<Key>../vault/k</Key>"),
  batch("<Key>a//b</Key>"),
  batch("<Key>a</Key><VersionId> null</VersionId>"),
  batch(...Array(1001).fill("<Key>a</Key>")),
  `<?xml version="1.0" encoding="ISO-8859-1"?>${batch("<Key>é</Key>")}`,
  `<!DOCTYPE Delete>${batch("<Key>a</Key>")}`,
  "<Delete><Object>",
])("a batch that a store could read another way is refused (%#)", (body) => {
  expect(() => classified("POST /data?delete", {}, body)).toThrow(expect.objectContaining({ status: 400 }));
});

const status = (value) => `<V><Status>${value}</Status></V>`;
const rule = (step, state = "Enabled") => `<L><Rule><Status>${state}</Status>${step}</Rule></L>`;
const policy = (Effect, Principal) => JSON.stringify({ Statement: { Effect, Principal } });

test.each([
  ["lifecycle", rule("<Expiration><Days>1</Days></Expiration>"), undefined, ["uncaptured"]],
  ["lifecycle", rule("<Expiration><Days>1</Days></Expiration>", "Disabled"), undefined, []],
  [
    "lifecycle",
    rule("<NoncurrentVersionExpiration><NoncurrentDays>1</NoncurrentDays></NoncurrentVersionExpiration>"),
    undefined,
    ["uncaptured"],
  ],
  ["lifecycle", rule("<Transition><Days>1</Days></Transition>"), undefined, ["schema"]],
  ["lifecycle", rule("<AbortIncompleteMultipartUpload/>"), undefined, []],
  ["lifecycle", "<L>", undefined, ["unknown"]],
  ["versioning", status("Enabled"), undefined, ["schema"]],
  ["versioning", status("Enabled"), status("Suspended"), []],
  ["versioning", status("Suspended"), status("Enabled"), ["uncaptured"]],
  ["policy", policy("Allow", { AWS: ["*"] }), undefined, ["outside", "unproven"]],
  ["policy", policy("Deny", "*"), undefined, ["unproven"]],
  ["policy", "", policy("Deny", "*"), ["unproven"]],
  ["replication", "", "<R><Rule/></R>", ["outside"]],
  ["notification", "<N><QueueConfiguration/></N>", undefined, ["outside"]],
  ["object-lock", "<O/>", undefined, ["outside"]],
  ["publicAccessBlock", "", "<P/>", ["outside"]],
  ["cors", "<C><CORSRule/></C>", undefined, []],
])("a bucket's %s %s, after %s, is %o", (config, text, before, kinds) => {
  expect(configHazards(config, text, "s3://data", before).map(({ kind }) => kind)).toEqual(kinds);
});

test("an ACL is kept as the headers that set it", () => {
  const own = { Grantee: { ID: "me" }, Permission: "FULL_CONTROL" };
  const acl = (...Grants) => grantsOf({ Owner: { ID: "me" }, Grants });
  expect(acl(own)).toEqual({});
  expect(
    acl(own, { Grantee: { URI: "all" }, Permission: "READ" }, { Grantee: { ID: "you" }, Permission: "READ" }),
  ).toEqual({
    GrantFullControl: 'id="me"',
    GrantRead: 'id="you", uri="all"',
  });
});
