import { randomBytes } from "node:crypto";
import { Readable } from "node:stream";
import { gzipSync } from "node:zlib";
import * as S3 from "@aws-sdk/client-s3";
import { expect, onTestFinished, test } from "vitest";
import { S3Error } from "../../../gateway/object/exchange.ts";
import { certificateFolder } from "../sql/login/certificates.ts";
import { bucketName, s3Client } from "../../support/minio.ts";
import { crc32Of, rawClient, sha256, startProxy } from "./proxy-scene.ts";

const loopback = (_name, { all }, done) =>
  all ? done(null, [{ address: "127.0.0.1", family: 4 }]) : done(null, "127.0.0.1", 4);

test("the key that is signed, judged and stored is one and the same, as a copy's source too", async () => {
  const { agent, Bucket, seen, stored } = await startProxy();
  for (const Key of ["a b+c=é.txt", "literal%2Fslash", "x!(1)*'~", "q?versionId=1#;&", "日本/😀", "..a/b..", "a\\b"]) {
    await agent.send(new S3.PutObjectCommand({ Bucket, Key, Body: Key }));
    expect(seen.at(-1)?.request).toMatchObject({ method: "PUT", bucket: Bucket, key: Key });
    const CopySource = `/${Bucket}/${encodeURIComponent(Key).replace("%2B", "+")}`;
    await agent.send(new S3.CopyObjectCommand({ Bucket, Key: "copy", CopySource }));
    expect(String(await stored("copy"))).toBe(Key);
    const listed = await agent.send(new S3.ListObjectsV2Command({ Bucket, Prefix: Key }));
    expect(listed.Contents?.map((object) => object.Key)).toEqual([Key]);
    await agent.send(new S3.DeleteObjectCommand({ Bucket, Key }));
    expect(await stored(Key)).toBeUndefined();
  }
});

test("a name that the store could read as another never reaches the guard", async () => {
  const { raw, Bucket, vault, seen } = await startProxy();
  const keys = ["/a", "a//b", "./a", "a/..", `../${vault}/x`, `%2E%2E%2F${vault}/x`, "%FF", "k".repeat(1025)];
  for (const path of [
    ...keys.map((key) => `/${Bucket}/${key}`),
    `//${vault}/x`,
    `/${Bucket.toUpperCase()}/a`,
    "/minio/x",
  ])
    expect((await raw.signed("DELETE", path)).status, path).toBe(400);
  for (const source of [`//host/${vault}/x`, `${Bucket}/../${vault}/x`, `http://host/${vault}/x`, `${Bucket}/a?x=1`])
    expect((await raw.signed("PUT", `/${Bucket}/a`, { "x-amz-copy-source": source })).status, source).toBe(400);
  const headers = await raw.sign("GET", `/${Bucket}/a`);
  expect((await raw.send("GET", `/${Bucket}/a?versionId=1&versionid=2`, headers)).text).toContain("given twice");
  expect((await raw.send("GET", `/${Bucket}/a`, { ...headers, "x-amz-acl": ["a", "b"] })).text).toContain(
    "given twice",
  );
  expect((await raw.send("GET", `http://${headers.host}/${Bucket}/a`, headers)).code).toBe("InvalidURI");
  expect(seen).toEqual([]);
});

test("packed bytes, headers, ranges and conditions pass unchanged, and a store's extensions do not", async () => {
  const { agent, raw, Bucket, seen } = await startProxy();
  const packed = gzipSync(randomBytes(100_000));
  const described = { ContentEncoding: "gzip", ContentType: "text/csv", Metadata: { owner: "a  b" } };
  const at = { Bucket, Key: "packed" };
  const { ETag } = await agent.send(
    new S3.PutObjectCommand({ ...at, ...described, Body: Readable.from([packed]), ContentLength: packed.length }),
  );
  const got = await agent.send(new S3.GetObjectCommand(at));
  expect(got).toMatchObject({ ...described, ETag, ChecksumCRC32: crc32Of(packed) });
  expect(sha256(await got.Body!.transformToByteArray())).toBe(sha256(packed));
  expect((await agent.send(new S3.HeadObjectCommand(at))).ContentLength).toBe(packed.length);
  const part = await agent.send(new S3.GetObjectCommand({ ...at, Range: "bytes=5-9" }));
  expect(Buffer.from(await part.Body!.transformToByteArray())).toEqual(packed.subarray(5, 10));
  expect((await raw.signed("GET", `/${Bucket}/packed`, { "if-none-match": ETag })).status).toBe(304);
  expect((await raw.signed("PUT", `/${Bucket}/packed`, { "if-none-match": "*" }, "x")).status).toBe(412);

  const disposition = Buffer.from('attachment; filename="voilà 日本.txt"').toString("latin1");
  const headers = { "content-disposition": disposition, "x-minio-force-delete": "true" };
  const { outgoing, answer } = raw.open("PUT", await raw.presign("PUT", `/${Bucket}/named`), headers);
  outgoing.write(Buffer.from("x"));
  outgoing.end();
  expect((await answer).status).toBe(200);
  expect(seen.at(-1)?.request.headers).toEqual({ "content-disposition": disposition });
  expect((await raw.signed("GET", `/${Bucket}/named`)).headers["content-disposition"]).toBe(disposition);
});

test.each(["CRC32", "CRC32C", "CRC64NVME", "SHA1", "SHA256"] as const)(
  "a stream's %s trailer reaches the store",
  async (ChecksumAlgorithm) => {
    const { agent, direct, Bucket, seen, stored } = await startProxy();
    for (const size of [0, 10, 2 ** 19, 2 ** 19 + 100]) {
      const data = randomBytes(size);
      const upload = {
        Bucket,
        Key: "k",
        Body: Readable.from(size ? [data] : []),
        ContentLength: size,
        ChecksumAlgorithm,
      };
      await agent.send(new S3.PutObjectCommand(upload));
      expect(sha256(await stored("k"))).toBe(sha256(data));
      if (size === 0) continue;
      const head = await direct.send(new S3.HeadObjectCommand({ Bucket, Key: "k", ChecksumMode: "ENABLED" }));
      const kept = Buffer.from(head[`Checksum${ChecksumAlgorithm}`]!, "base64").toString("hex");
      expect(seen.at(-1)?.delivery).toEqual({ complete: true, digests: { [ChecksumAlgorithm.toLowerCase()]: kept } });
      expect(head.ContentEncoding).toBeUndefined();
    }
  },
);

test("a multipart upload in signed chunks loses its framing, and its answer names the gateway", async () => {
  const { agent, raw, access, settings, Bucket, stored } = await startProxy();
  const parts = [Array.from({ length: 5 }, () => randomBytes(2 ** 20)), [randomBytes(9000), randomBytes(7)]];
  // The store itself agrees that these are well-formed requests.
  const trailer = `x-amz-checksum-crc32:${crc32Of(Buffer.concat(parts[1]))}`;
  for (const client of [rawClient(settings), raw])
    expect((await client.signedChunks(`/${Bucket}/one`, parts[1], { trailer })).status).toBe(200);

  const at = { Bucket, Key: "big one" };
  const { UploadId } = await agent.send(new S3.CreateMultipartUploadCommand(at));
  const Parts = [];
  for (const [index, chunks] of parts.entries()) {
    const query = { partNumber: String(index + 1), uploadId: UploadId };
    const { headers } = await raw.signedChunks(`/${Bucket}/big%20one`, chunks, { query });
    Parts.push({ PartNumber: index + 1, ETag: headers.etag });
  }
  const done = await agent.send(new S3.CompleteMultipartUploadCommand({ ...at, UploadId, MultipartUpload: { Parts } }));
  expect(done.Location).toBe(`${access.endpoint}/${Bucket}/big%20one`);
  expect(sha256(await stored("big one"))).toBe(sha256(Buffer.concat(parts.flat())));
  const made = await agent.send(new S3.CreateBucketCommand({ Bucket: bucketName() }));
  expect(made.Location).not.toContain(new URL(settings.endpoint).host);
});

test.each([100, 300_000])(
  "a spoilt upload of %i bytes leaves the old object, whatever the store checks",
  async (size) => {
    const { raw, Bucket, seen, stored } = await startProxy();
    const [path, data] = [`/${Bucket}/k`, randomBytes(size)];
    await raw.signed("PUT", path, {}, "old");
    const chunks = [data.subarray(0, 50), data.subarray(50)];
    const trailer = `x-amz-checksum-crc32:${crc32Of(data)}`;
    const flip = (fromEnd) => (body) =>
      body.fill(body.at(-fromEnd) === 48 ? 49 : 48, body.length - fromEnd, body.length - fromEnd + 1);
    const attempts = [
      ["XAmzContentSHA256Mismatch", () => raw.signed("PUT", path, { "x-amz-content-sha256": sha256("other") }, data)],
      ["BadDigest", () => raw.signed("PUT", path, { "content-md5": "A".repeat(22) + "==" }, data)],
      ["BadDigest", () => raw.signed("PUT", path, { "x-amz-checksum-crc32c": "AAAAAA==" }, data)],
      ["BadDigest", () => raw.signedChunks(path, chunks, { trailer: "x-amz-checksum-crc32:AAAAAA==" })],
      ["SignatureDoesNotMatch", () => raw.signedChunks(path, chunks, { spoil: flip(95) })],
      ["SignatureDoesNotMatch", () => raw.signedChunks(path, chunks, { spoil: flip(6) })],
      ["SignatureDoesNotMatch", () => raw.signedChunks(path, chunks, { trailer, spoil: flip(6) })],
      ["IncompleteBody", () => raw.signedChunks(path, chunks, { spoil: (body) => body.subarray(0, -86) })],
      [
        "XAmzContentSHA256Mismatch",
        () => raw.signed("DELETE", path, { "x-amz-content-sha256": sha256(""), "content-length": `${size}` }, data),
      ],
    ] as const;
    for (const [code, attempt] of attempts) {
      expect((await attempt()).code).toBe(code);
      expect(seen.at(-1)?.delivery.complete).toBe(false);
      expect(String(await stored("k"))).toBe("old");
    }
  },
);

test("who may sign, and how", async () => {
  const { raw, access, settings, ledger, run, Bucket, seen } = await startProxy();
  const path = `/${Bucket}`;
  const list = (keys) => s3Client({ ...access, ...keys }).send(new S3.ListObjectsV2Command({ Bucket }));
  await list({ region: "eu-north-1" });
  expect(seen.at(-1)?.request.run).toBe(run);
  await list({ accessKeyId: settings.accessKeyId, secretAccessKey: settings.secretAccessKey });
  expect(seen.at(-1)?.request.run).toBe((await ledger.defaultRun()).id);

  await expect(list({ secretAccessKey: "wrong" })).rejects.toMatchObject({ name: "SignatureDoesNotMatch" });
  for (const accessKeyId of ["stranger", (await ledger.defaultRun()).id])
    await expect(list({ accessKeyId })).rejects.toMatchObject({ name: "InvalidAccessKeyId" });
  const late = await raw.sign("GET", path, {}, { signingDate: new Date(Date.now() - 16 * 60e3) });
  expect((await raw.send("GET", path, late)).code).toBe("RequestTimeTooSkewed");
  const refusals = {
    "not signed: x-amz-acl": { ...(await raw.sign("POST", path)), "x-amz-acl": "public-read" },
    anonymous: {},
    "Version 2": { authorization: "AWS key:c2ln" },
    "Version 4A": { authorization: "AWS4-ECDSA-P256-SHA256 Credential=x" },
  };
  for (const [words, headers] of Object.entries(refusals))
    expect((await raw.send("POST", path, headers)).text).toContain(words);
  await ledger.revokeRun(run);
  await expect(list({})).rejects.toThrow("was revoked");
  expect(seen).toHaveLength(2);
});

test("a presigned URL does what was signed, until it expires", async () => {
  const { raw, direct, Bucket, seen } = await startProxy();
  const path = `/${Bucket}/k`;
  const url = await raw.presign("PUT", path, { "x-amz-meta-by": "a b", "x-amz-checksum-crc32": "AAAAAA==" });
  expect((await raw.send("PUT", url, {}, "presigned")).status).toBe(200);
  expect(seen[0].request).toMatchObject({ headers: { "x-amz-meta-by": "a b" }, query: new Map() });
  expect((await direct.send(new S3.HeadObjectCommand({ Bucket, Key: "k" }))).Metadata).toEqual({ by: "a b" });
  expect((await raw.send("DELETE", url)).code).toBe("SignatureDoesNotMatch");
  expect((await raw.send("PUT", `${url}&tagging`)).code).toBe("SignatureDoesNotMatch");
  expect((await raw.send("PUT", url, { "x-amz-copy-source": "other/k" })).code).toBe("AccessDenied");
  const signedAgo = async (seconds, expiresIn) =>
    (
      await raw.send(
        "GET",
        await raw.presign("GET", path, {}, { expiresIn, signingDate: new Date(Date.now() - seconds * 1e3) }),
      )
    ).text;
  expect(await signedAgo(3000, 3600)).toBe("presigned");
  expect(await signedAgo(70, 60)).toContain("has expired");
  expect(await signedAgo(-3000, 60)).toContain("not valid yet");
});

test("a bucket can be named in the host, which steers nothing else", async () => {
  const { raw, access, Bucket, stored } = await startProxy({ domains: ["s3.belay.test"] });
  const config = { forcePathStyle: false, requestHandler: { httpAgent: { lookup: loopback } } };
  const hosted = s3Client({ ...access, endpoint: access.endpoint.replace("127.0.0.1", "localhost") }, config as never);
  await hosted.send(new S3.PutObjectCommand({ Bucket, Key: "a/b", Body: "hosted" }));
  expect(String(await stored("a/b"))).toBe("hosted");
  expect((await raw.signed("GET", "/a/b", { host: `${Bucket}.S3.belay.test:443` })).text).toBe("hosted");
  expect((await raw.signed("GET", `/${Bucket}/a/b`, { host: "elsewhere.test" })).text).toBe("hosted");
});

test("the guard can read a body, change an answer, warn, and refuse in any words", async () => {
  const scene = await startProxy();
  const { agent, raw, Bucket, stored } = scene;
  await raw.signed("PUT", `/${Bucket}/k`, {}, "x");
  const batch = new S3.DeleteObjectsCommand({ Bucket, Delete: { Objects: [{ Key: "k" }] } });
  scene.guard = (exchange) => exchange.body(10).then(() => exchange.send());
  await expect(agent.send(batch)).rejects.toMatchObject({ name: "MaxMessageLengthExceeded" });
  scene.guard = async (exchange) => {
    expect(String(await exchange.body(1000))).toContain("<Key>k</Key>");
    const reply = await exchange.send();
    exchange.replaceBody((await reply.text()).replace("<Key>k", "<Key>élan"));
    return reply;
  };
  expect((await agent.send(batch)).Deleted).toEqual([{ Key: "élan" }]);
  expect(await stored("k")).toBeUndefined();

  scene.guard = async (exchange) => {
    exchange.warn("日\r\nx-injected: 1");
    throw new S3Error(403, "AccessDenied", "</Message> & \0 é");
  };
  await expect(agent.send(batch)).rejects.toMatchObject({ name: "AccessDenied", message: "</Message> & \\u0000 é" });
  expect((await raw.signed("GET", "/")).headers["x-belay-warning"]).toBe("\\u65e5\\u000d\\u000ax-injected: 1");
  scene.guard = () => Promise.reject(new Error("a secret"));
  expect(await raw.signed("GET", "/")).toMatchObject({ status: 500, text: expect.not.stringContaining("secret") });
});

test("the listener speaks TLS when it has a certificate", async () => {
  const certificates = certificateFolder();
  onTestFinished(certificates.remove);
  const { cert, key } = certificates.issue("localhost");
  const { access, gateway, Bucket, stored } = await startProxy({}, { tls: { cert, key } });
  const requestHandler = { httpsAgent: { ca: certificates.authority.cert, lookup: loopback } };
  const secure = s3Client({ ...access, endpoint: `https://localhost:${gateway.port}` }, { requestHandler } as never);
  await secure.send(new S3.PutObjectCommand({ Bucket, Key: "k", Body: "private" }));
  expect(String(await stored("k"))).toBe("private");
});
