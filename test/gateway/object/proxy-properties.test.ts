import { posix } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { addressOf, mayBeRewritten, pathOf } from "../../../gateway/object/address.ts";
import { ChunkDecoder, ChunkEncoder } from "../../../gateway/object/aws-chunked.ts";
import { claimOf, verifyClaim } from "../../../gateway/object/claim.ts";
import { S3Error } from "../../../gateway/object/exchange.ts";
import { parseHead } from "../../../gateway/object/head.ts";
import { Signer } from "../../../gateway/object/sigv4.ts";
import { chunkedBody, sdkSigner } from "./proxy-scene.ts";

const SEEDED = { seed: 7900, numRuns: 200 };
const KEYS = { accessKeyId: "key", secretAccessKey: "secret" };
const DATE = new Date("2024-02-29T23:59:59Z");
const TRAILER = "x-amz-checksum-crc32";

const text = fc.string({
  unit: fc.oneof(
    fc.constantFrom(..."/.+% &=?#~*'ab".split("")),
    fc.string({ unit: "grapheme", minLength: 1, maxLength: 1 }),
  ),
  minLength: 1,
});
const chunks = fc.array(
  fc.uint8Array({ minLength: 1, maxLength: 40 }).map((bytes) => Buffer.from(bytes)),
  { maxLength: 4 },
);

function cut(bytes: Buffer, places: number[]): Buffer[] {
  const edges = [0, ...places.map((place) => place % (bytes.length + 1)).toSorted((a, b) => a - b), bytes.length];
  return edges.slice(1).map((edge, at) => bytes.subarray(edges[at], edge));
}

function decode(pieces: Buffer[], signed: boolean, trailer: boolean) {
  const chain = { signer: new Signer(KEYS.secretAccessKey, "20240229T235959Z", "us-east-1"), seed: "seed" };
  const decoder = new ChunkDecoder(signed ? chain : undefined, trailer ? TRAILER : undefined);
  return { data: Buffer.concat(pieces.flatMap((piece) => decoder.push(piece))), trailer: decoder.end() };
}

const encode = (data: Buffer[], signed: boolean, trailer: boolean) =>
  chunkedBody(
    data,
    trailer ? `${TRAILER}:value` : undefined,
    signed ? { signer: sdkSigner(KEYS), seed: "seed", date: DATE } : undefined,
  );

test("chunks decode to their payload wherever the network cuts them", () =>
  fc.assert(
    fc.asyncProperty(chunks, fc.boolean(), fc.boolean(), fc.array(fc.nat()), async (data, signed, trailer, places) => {
      const decoded = decode(cut(await encode(data, signed, trailer), places), signed, trailer);
      expect(decoded).toEqual({ data: Buffer.concat(data), trailer: trailer ? "value" : undefined });
    }),
    SEEDED,
  ));

test("no damage to signed chunks yields another payload or trailer", () =>
  fc.assert(
    fc.asyncProperty(
      chunks,
      fc.nat(),
      fc.nat(200),
      fc.uint8Array({ maxLength: 2 }),
      async (data, place, lost, added) => {
        const body = await encode(data, true, true);
        const at = place % body.length;
        let outcome;
        try {
          outcome = decode([body.subarray(0, at), Buffer.from(added), body.subarray(at + lost)], true, true);
        } catch (error) {
          outcome = error instanceof S3Error ? "refused" : error;
        }
        expect(["refused", { data: Buffer.concat(data), trailer: "value" }]).toContainEqual(outcome);
      },
    ),
    SEEDED,
  ));

test("the gateway's own framing has the length that it announces", () => {
  const all = Buffer.alloc(2 ** 20, "0123456");
  const sizes = fc
    .tuple(fc.nat(3), fc.integer({ min: -2, max: 300 }))
    .map(([whole, more]) => Math.max(0, whole * 2 ** 18 + more));
  fc.assert(
    fc.property(sizes, fc.array(fc.nat()), (size, places) => {
      const encoder = new ChunkEncoder(size, TRAILER);
      const pieces = [
        ...cut(all.subarray(0, size), places).flatMap((piece) => encoder.push(piece)),
        encoder.end("value"),
      ];
      expect(Buffer.concat(pieces).length).toBe(encoder.length("value".length));
      expect(decode(pieces, false, true).data.equals(all.subarray(0, size))).toBe(true);
    }),
    { ...SEEDED, numRuns: 60 },
  );
});

test("what the SDK signs is accepted and names the same key, and no part of it can be changed", () => {
  const requests = fc.record({
    key: text,
    query: fc.uniqueArray(fc.tuple(text, fc.oneof(text, fc.constant(""))), {
      selector: ([name]) => name.toLowerCase(),
      maxLength: 3,
    }),
    note: fc.string().map((note) => note.trim()),
    region: fc.constantFrom("us-east-1", "auto"),
    presigned: fc.boolean(),
  });
  return fc.assert(
    fc.asyncProperty(requests, async ({ key, query, note, region, presigned }) => {
      const path = pathOf({ bucket: "data", key });
      const headers = { host: "h:1", "X-Amz-Content-Sha256": "UNSIGNED-PAYLOAD", "content-type": note };
      const request = { method: "PUT", path, headers, query: Object.fromEntries(query) } as never;
      const signed = await sdkSigner(KEYS, region)[presigned ? "presign" : "sign"](request, { signingDate: DATE });
      const verify = ({ method = "PUT", target = path, more = "", changed = {}, secret = KEYS.secretAccessKey }) => {
        const url = `${target}?${new URLSearchParams(signed.query as never).toString()}${more}`;
        const head = parseHead(method, url, Object.entries({ ...signed.headers, ...changed }).flat() as string[]);
        verifyClaim(head, claimOf(head, DATE.getTime()), secret);
        return addressOf(head, { domains: [], literal: true });
      };
      expect(verify({})).toEqual({ bucket: "data", key });
      const changes = [{ method: "DELETE" }, { target: `${path}/` }, { more: "&versionId=1" }, { secret: "other" }];
      for (const change of [...changes, { changed: { "content-type": `${note}x` } }, { changed: { host: "h:2" } }])
        expect(() => verify(change)).toThrow("does not match");
    }),
    SEEDED,
  );
});

test("a key counts as untidy exactly when tidying it as a path would change it", () =>
  fc.assert(
    fc.property(fc.string({ unit: fc.constantFrom("a", ".", "/"), minLength: 1 }), (key) => {
      const tidied = posix.normalize(`/data/${key}`);
      expect(mayBeRewritten(key)).toBe(tidied !== `/data/${key}`);
    }),
    SEEDED,
  ));
