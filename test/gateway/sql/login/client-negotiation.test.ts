import { once } from "node:events";
import { setImmediate } from "node:timers/promises";
import { connect as connectTls } from "node:tls";
import { afterAll, expect, inject, test } from "vitest";
import { BOUND_HEADER } from "../../../../gateway/sql/login/channel-binding.ts";
import { cstring, int32, message } from "../../../../gateway/sql/wire/encode.ts";
import { certificateFolder } from "./certificates.ts";
import { dial, GSS_REQUEST, RawClient, readToClose, saslInitial, SSL_REQUEST, startup } from "./raw-client.ts";
import { startRelay } from "./relay.ts";

const certificates = certificateFolder();
afterAll(certificates.remove);
const tls = certificates.issue("localhost");
const backendUrl = inject("clusterUrl");
const trust = { ca: certificates.authority.cert, servername: "localhost" };

async function upgrade(client: RawClient) {
  expect(String(await client.send(SSL_REQUEST).take(1))).toBe("S");
  const secure = connectTls({ ...trust, socket: client.release() });
  await once(secure, "secureConnect");
  return new RawClient(secure);
}

async function finishLogin(client: RawClient) {
  return client.send(await client.prove()).until("Z");
}

const READY = message("Z", Buffer.from("I"));

test("GSS encryption is declined, and TLS follows on the same socket", async () => {
  await using relay = await startRelay(backendUrl, { tls });
  const plain = RawClient.to(relay.port);
  expect(String(await plain.send(GSS_REQUEST).take(1))).toBe("N");
  expect(await finishLogin((await upgrade(plain)).send(startup()))).toEqual(READY);
});

test("a newer protocol is negotiated down, and its unknown options are named", async () => {
  await using relay = await startRelay(backendUrl);
  const client = RawClient.to(relay.port).send(startup({ "_pq_.zip": "on" }, [3, 2]));
  expect(await client.next()).toEqual(message("v", int32(196608), int32(1), cstring("_pq_.zip")));
  expect(await finishLogin(client)).toEqual(READY);
});

test("a start-up packet may arrive one byte at a time", async () => {
  await using relay = await startRelay(backendUrl);
  const client = RawClient.to(relay.port);
  for (const byte of startup()) {
    client.send(Buffer.of(byte));
    await setImmediate();
  }
  expect(await finishLogin(client)).toEqual(READY);
});

test.each(["plain", "TLS"])("a query sent with the last login message is not lost (%s)", async (transport) => {
  await using relay = await startRelay(backendUrl, { tls });
  const client = transport === "TLS" ? await upgrade(RawClient.to(relay.port)) : RawClient.to(relay.port);
  const proof = await client.send(startup()).prove();
  client.send(proof, message("Q", cstring(`select length('${"x".repeat(300_000)}')`)));
  expect(String(await client.until("D"))).toContain("300000");
});

test("parameters keep their bytes, whatever the encoding", async () => {
  await using relay = await startRelay(backendUrl);
  const packet = startup({ search_path: "caf?" });
  packet[packet.lastIndexOf("?")] = 0xe9;
  const client = RawClient.to(relay.port).send(packet);
  client.send(await client.prove());
  const arrival = await relay.arrivals[0];
  expect(arrival?.kind === "login" && arrival.parameters.get("search_path")).toEqual(Buffer.from("café", "latin1"));
});

test.each(["true", "T", "tr", "yes", "y", "ON", "1", "database"])("replication=%s is refused", async (replication) => {
  await using relay = await startRelay(backendUrl);
  expect(await RawClient.to(relay.port).send(startup({ replication })).error()).toMatch(/^FATAL 0A000 .*replication/);
});

test("replication=off is an ordinary connection", async () => {
  await using relay = await startRelay(backendUrl);
  expect(await finishLogin(RawClient.to(relay.port).send(startup({ replication: "off" })))).toEqual(READY);
});

test("bytes sent ahead of the TLS handshake are refused", async () => {
  await using relay = await startRelay(backendUrl, { tls });
  expect(await RawClient.to(relay.port).send(SSL_REQUEST, startup()).error()).toContain("unencrypted data");
});

test("encryption is negotiated once", async () => {
  await using relay = await startRelay(backendUrl, { tls });
  const client = await upgrade(RawClient.to(relay.port));
  expect(await client.send(SSL_REQUEST).error()).toContain("already negotiated");
});

test("direct TLS without ALPN is refused", async () => {
  await using relay = await startRelay(backendUrl, { tls });
  expect(await readToClose(connectTls({ ...trust, socket: dial(relay.port) }))).toContain("needs the ALPN protocol");
});

test("channel binding is offered under TLS only", async () => {
  await using relay = await startRelay(backendUrl, { tls });
  const [plain, secure] = [RawClient.to(relay.port), await upgrade(RawClient.to(relay.port))];
  expect(String(await secure.send(startup()).next())).toContain("SCRAM-SHA-256-PLUS");
  expect(String(await plain.send(startup()).next())).not.toContain("PLUS");
  expect(await plain.send(saslInitial("SCRAM-SHA-256-PLUS", `${BOUND_HEADER}n=,r=x`)).error()).toContain("not offered");
});

test("a client that never saw the offer to bind is refused", async () => {
  await using relay = await startRelay(backendUrl, { tls });
  const client = await upgrade(RawClient.to(relay.port));
  client.send(startup(), saslInitial("SCRAM-SHA-256", "y,,n=,r=x"));
  expect(await client.error()).toMatch(/^FATAL 28000 .*did not reach the client/);
});

test("a client that bound to another certificate is refused", async () => {
  await using relay = await startRelay(backendUrl, { tls });
  const client = (await upgrade(RawClient.to(relay.port))).send(startup());
  expect(await client.send(await client.prove(BOUND_HEADER, Buffer.alloc(32))).error()).toContain("binding failed");
});

test("a proof from another connection is refused", async () => {
  await using relay = await startRelay(backendUrl);
  const proof = await RawClient.to(relay.port).send(startup()).prove();
  const second = RawClient.to(relay.port).send(startup());
  await second.prove();
  expect(await second.send(proof).error()).toContain("nonce does not match");
});

test("an unknown user keeps its salt, as a real one would", async () => {
  await using relay = await startRelay(backendUrl);
  async function saltOf(user: string) {
    const client = RawClient.to(relay.port).send(startup({ user }), saslInitial("SCRAM-SHA-256", "n,,n=,r=x"));
    await client.next();
    return String(await client.next()).split(",s=")[1];
  }
  expect(await saltOf("ghost")).toMatch(/^.{24},i=4096$/);
  expect(await saltOf("ghost")).toBe(await saltOf("ghost"));
  expect(await saltOf("ghost")).not.toBe(await saltOf("phantom"));
});

test("when logins cannot be looked up, the cause goes to the log and not to the client", async () => {
  await using relay = await startRelay(backendUrl, { verifierFor: () => Promise.reject(new Error("disk I/O error")) });
  const error = await RawClient.to(relay.port).send(startup()).error();
  expect(error).toBe("FATAL 58000 belay: the gateway could not look up its logins");
  expect(await relay.arrivals[0]).toEqual({ kind: "closed", reason: expect.stringContaining("disk I/O error") });
});
