import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import * as S3 from "@aws-sdk/client-s3";
import { expect, inject, onTestFinished, test } from "vitest";
import { openObjectStore } from "../../../capture/s3/store.ts";
import { freePort } from "../../../cli/local/cluster.ts";
import { S3Error } from "../../../gateway/object/exchange.ts";
import { sha256, startProxy } from "./proxy-scene.ts";

const LARGE = Buffer.alloc(32 * 2 ** 20, "large");
const refuse = () => Promise.reject(new S3Error(403, "AccessDenied", "belay: blocked"));

/** A wire to the real store, on which `fault` can take a request's or an answer's place. */
async function faultyWire() {
  const wire = { connections: 0, requests: 0, answered: 0, fault: undefined as string | undefined };
  const server = createServer((near: Socket) => {
    wire.connections++;
    const far = connect(Number(new URL(inject("minio").endpoint).port), "127.0.0.1");
    for (const socket of [near, far]) socket.on("error", () => {}).on("close", () => [near.destroy(), far.destroy()]);
    near.on("data", (bytes) => {
      if (/^[A-Z]+ \//.test(bytes.toString("latin1", 0, 10))) wire.requests++;
      if (wire.fault?.startsWith("HTTP")) return near.write(wire.fault);
      if (wire.fault !== "cut") return far.write(bytes);
      wire.fault = undefined;
      near.resetAndDestroy();
    });
    far.on("data", (bytes) => {
      wire.answered += bytes.length;
      if (wire.fault !== "mute" && !near.write(bytes)) far.pause();
    });
    near.on("drain", () => far.resume());
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close());
  return Object.assign(wire, { endpoint: `http://127.0.0.1:${(server.address() as AddressInfo).port}` });
}

test("100 Continue comes only once the guard has agreed, and for an empty body too", async () => {
  const scene = await startProxy();
  const path = `/${scene.Bucket}/k`;
  const put = async (body) => {
    const headers = { ...(await scene.raw.sign("PUT", path)), expect: "100-continue", "content-length": body.length };
    const { outgoing, answer } = scene.raw.open("PUT", path, headers);
    let continued = false;
    outgoing.on("continue", () => (continued = !!outgoing.end(body)));
    return [(await answer).status, continued];
  };
  expect([await put(""), await put("x".repeat(100_000))]).toEqual([
    [200, true],
    [200, true],
  ]);
  scene.guard = refuse;
  expect(await put("x")).toEqual([403, false]);
});

test("a client that sends everything before it reads gets a refusal, the guard's or the store's", async () => {
  const scene = await startProxy();
  const put = async (path) => {
    const headers = { ...(await scene.raw.sign("PUT", path)), "content-length": LARGE.length, connection: "close" };
    const lines = Object.entries(headers).map(([name, value]) => `${name}: ${String(value)}\r\n`);
    const socket = connect(scene.gateway.port, "127.0.0.1");
    socket.write(`PUT ${path} HTTP/1.1\r\n${lines.join("")}\r\n`);
    await new Promise((resolve, reject) =>
      socket.on("error", reject).write(LARGE, (error) => (error ? reject(error) : resolve(0))),
    );
    return (await socket.toArray()).join("");
  };
  expect(await put("/no-such-bucket/k")).toMatch(/^HTTP\/1.1 404.*NoSuchBucket/s);
  expect(scene.seen[0].delivery.complete).toBe(false);
  scene.guard = refuse;
  expect(await put(`/${scene.Bucket}/k`)).toMatch(/^HTTP\/1.1 403.*belay: blocked/s);
});

test.each([10, 300_000])("an upload of %i bytes has not landed while the guard has its last word", async (size) => {
  const scene = await startProxy({ timeoutMs: 2000 });
  const data = randomBytes(size);
  const put = () => scene.agent.send(new S3.PutObjectCommand({ Bucket: scene.Bucket, Key: "k", Body: data }));
  scene.guard = (exchange) => exchange.send({ beforeEnd: refuse });
  await expect(put()).rejects.toThrow("belay: blocked");
  const looks: unknown[] = [];
  const look = async ({ complete, digests }) => void looks.push(complete, digests.sha256, await scene.stored("k"));
  scene.guard = (exchange) => exchange.send({ beforeEnd: () => look(exchange.delivery) });
  await put();
  expect(looks).toEqual([false, sha256(data), undefined]);
  expect(sha256(await scene.stored("k"))).toBe(sha256(data));
});

test("an upload ends unstored when its client leaves, or its run is stopped", async () => {
  const { raw, ledger, run, Bucket, seen, stored, gateway } = await startProxy();
  const begin = async (count) => {
    const headers = { ...(await raw.sign("PUT", `/${Bucket}/k`)), "content-length": 200_000 };
    const upload = raw.open("PUT", `/${Bucket}/k`, headers);
    upload.outgoing.write(Buffer.alloc(199_999));
    await expect.poll(() => seen.length).toBe(count);
    return upload;
  };
  const left = await begin(1);
  expect(gateway.connections()).toBe(1);
  left.outgoing.destroy();
  await expect.poll(() => seen[0].signal.aborted).toBe(true);
  const stopped = await begin(2);
  await ledger.stopRun(run);
  expect(await stopped.answer).toMatchObject({ status: 403, text: expect.stringContaining("was stopped") });
  expect(seen.map(({ delivery }) => delivery.complete)).toEqual([false, false]);
  expect(await stored("k")).toBeUndefined();
  expect((await raw.signed("PUT", `/${Bucket}/k`, {}, "later")).status).toBe(200);
});

test("a download goes at its reader's pace, without timing out, until the run is stopped", async () => {
  const wire = await faultyWire();
  const { agent, direct, ledger, run, Bucket, seen } = await startProxy({ endpoint: wire.endpoint, timeoutMs: 700 });
  await direct.send(new S3.PutObjectCommand({ Bucket, Key: "k", Body: LARGE }));
  const get = async () => (await agent.send(new S3.GetObjectCommand({ Bucket, Key: "k" }))).Body!;
  const slow = await get();
  await sleep(900);
  expect(wire.answered).toBeLessThan(LARGE.length);
  expect(LARGE.equals(await slow.transformToByteArray())).toBe(true);
  const cut = await get();
  await ledger.stopRun(run);
  await expect.poll(() => seen[1].signal.aborted).toBe(true);
  await expect(cut.transformToByteArray()).rejects.toThrow("aborted");
});

test("a silent store gives a 504, and the write is sent once", async () => {
  const wire = await faultyWire();
  const { raw, Bucket, seen, stored } = await startProxy({ endpoint: wire.endpoint, timeoutMs: 300 });
  wire.fault = "mute";
  expect((await raw.signed("PUT", `/${Bucket}/k`, {}, "landed")).status).toBe(504);
  expect([seen[0].delivery.complete, wire.requests]).toEqual([true, 1]);
  await expect.poll(async () => String(await stored("k"))).toBe("landed");
});

test("a kept connection that turns out dead costs a read nothing, and a write is not repeated", async () => {
  const wire = await faultyWire();
  const { raw, Bucket } = await startProxy({ endpoint: wire.endpoint });
  const status = async (method, fault?) => {
    wire.fault = fault;
    return (await raw.signed(method, `/${Bucket}/k`)).status;
  };
  expect([await status("PUT"), await status("GET"), await status("HEAD"), wire.connections]).toEqual([
    200, 200, 200, 1,
  ]);
  expect([await status("GET", "cut"), await status("GET")]).toEqual([200, 200]);
  wire.requests = 0;
  expect([await status("DELETE", "cut"), wire.requests]).toEqual([502, 1]);
});

test("a connection on which a write was refused is not used again, for an agent or by Belay itself", async () => {
  const wire = await faultyWire();
  const { raw, Bucket } = await startProxy({ endpoint: wire.endpoint });
  const store = openObjectStore({ s3: { ...inject("minio"), endpoint: wire.endpoint, vault: Bucket }, retentionMs: 1 });
  onTestFinished(() => store.close());
  wire.fault = "HTTP/1.1 412 Precondition Failed\r\ncontent-length: 8\r\n\r\n<Error/>";
  for (let round = 0; round < 2; round++) {
    expect((await raw.signed("PUT", `/${Bucket}/k`)).status).toBe(412);
    await expect(store.access.vault.write("k", {})).rejects.toMatchObject({ $metadata: { httpStatusCode: 412 } });
  }
  expect(wire.connections).toBe(4);
});

test("a redirect is neither followed nor shown, and nor is a complaint about the gateway's keys", async () => {
  const wire = await faultyWire();
  const { raw, Bucket } = await startProxy({ endpoint: wire.endpoint, secretAccessKey: "wrong" });
  expect(await raw.signed("GET", `/${Bucket}/k`)).toMatchObject({
    status: 502,
    text: expect.stringContaining("own signature"),
  });
  wire.fault = `HTTP/1.1 307 Moved\r\nlocation: ${wire.endpoint}/\r\ncontent-length: 0\r\n\r\n`;
  const { status, headers } = await raw.signed("GET", `/${Bucket}/k`);
  expect([status, headers.location, wire.requests]).toEqual([502, undefined, 2]);
});

test("a write to a store that is down is known not to have been delivered", async () => {
  const { raw, Bucket, seen } = await startProxy({ endpoint: `http://127.0.0.1:${await freePort()}` });
  expect((await raw.signed("DELETE", `/${Bucket}/k`)).status).toBe(502);
  expect(seen[0].delivery.complete).toBe(false);
});

test("a store's address that leads back to the gateway makes no loop", async () => {
  const s3Port = await freePort();
  const { raw, seen } = await startProxy({ endpoint: `http://127.0.0.1:${s3Port}` }, { s3Port });
  expect([(await raw.signed("GET", "/")).code, seen.length]).toEqual(["LoopDetected", 1]);
});
