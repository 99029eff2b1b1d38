import { isDeepStrictEqual } from "node:util";
import fc from "fast-check";
import { expect, test } from "vitest";
import { ChunkDecoder } from "../../gateway/object/aws-chunked.ts";
import { claimOf, verifyClaim } from "../../gateway/object/claim.ts";
import { S3Error } from "../../gateway/object/exchange.ts";
import { decodeComponent, parseHead } from "../../gateway/object/head.ts";
import { Signer } from "../../gateway/object/sigv4.ts";
import { chunkedBody, sdkSigner } from "../gateway/object/proxy-scene.ts";
import { damage, damaged, inReads, outcomeOf, readSize, RUNS } from "./damage.ts";

const SIGNER = sdkSigner({ accessKeyId: "key", secretAccessKey: "secret" });
const DATE = new Date("2024-02-29T23:59:59Z");
const TRAILER = "x-amz-checksum-crc32";
const CHUNKS = ["first\r\n0\r\n", "the second chunk"];

test.each([true, false])(
  "a damaged aws-chunked body has one outcome however it is read (signed: %s)",
  async (signed) => {
    const signing = signed ? { signer: SIGNER, seed: "seed", date: DATE } : undefined;
    const good = await chunkedBody(
      CHUNKS.map((chunk) => Buffer.from(chunk)),
      `${TRAILER}:value`,
      signing,
    );
    const chain = signed ? { signer: new Signer("secret", "20240229T235959Z", "us-east-1"), seed: "seed" } : undefined;
    const decode = (reads: Buffer[]) =>
      outcomeOf(S3Error, () => {
        const decoder = new ChunkDecoder(chain, TRAILER);
        return [Buffer.concat(reads.flatMap((read) => decoder.push(read))).toString("latin1"), decoder.end()];
      });
    const sent = [CHUNKS.join(""), "value"];
    expect(decode([good])).toEqual(sent);
    fc.assert(
      fc.property(damage, readSize, (edits, size) => {
        const body = damaged(good, edits);
        const outcome = decode(inReads(body, size));
        expect(outcome).toEqual(decode([body]));
        expect(!signed || outcome === "refused" || isDeepStrictEqual(outcome, sent)).toBe(true);
      }),
      RUNS,
    );
  },
);

test.each(["sign", "presign"] as const)("a damaged request is refused, or means what was signed (%s)", async (how) => {
  const headers = { host: "h:1", "X-Amz-Content-Sha256": "UNSIGNED-PAYLOAD", "content-type": "text/plain" };
  const request = { method: "PUT", path: "/data/a%20b", headers, query: { versionId: "v 1" } } as never;
  const signed = await SIGNER[how](request, { signingDate: DATE });
  const target = `${signed.path}?${new URLSearchParams(signed.query as never).toString()}`;
  const good = [target, ...Object.entries(signed.headers).flat()].map(String);
  const meaningOf = ([url, ...rawHeaders]: string[]) =>
    outcomeOf(S3Error, () => {
      const head = parseHead("PUT", url, rawHeaders);
      const claim = claimOf(head, DATE.getTime());
      // The key's id is not signed: it chooses the secret.
      verifyClaim(head, claim, claim.accessKeyId === "key" ? "secret" : "another");
      const query = [...head.query].filter(([name]) => name !== "X-Amz-Signature");
      return [decodeComponent(head.path), query, head.headers.get("content-type")?.trim(), claim.payloadHash];
    });
  const meant = meaningOf(good);
  expect(meant).not.toBe("refused");
  fc.assert(
    fc.property(fc.oneof(fc.constant(0), fc.nat(good.length - 1)), damage, (which, edits) => {
      const parts = good.with(which, damaged(Buffer.from(good[which]), edits).toString("latin1"));
      expect(["refused", meant]).toContainEqual(meaningOf(parts));
    }),
    RUNS,
  );
});
