import fc from "fast-check";
import { afterAll, expect, inject, test } from "vitest";
import { cstring, int32, message } from "../../../../gateway/sql/wire/encode.ts";
import { certificateFolder } from "./certificates.ts";
import { dial, GSS_REQUEST, RawClient, readToClose, saslInitial, SSL_REQUEST, startup } from "./raw-client.ts";
import { startRelay } from "./relay.ts";

const certificates = certificateFolder();
afterAll(certificates.remove);
const tls = certificates.issue("localhost");
const backendUrl = inject("clusterUrl");
const join = (...parts: Buffer[]) => Buffer.concat(parts);
const VERSION_3 = int32(196608);

test.each([
  ["an HTTP request", Buffer.from("GET / HTTP/1.1\r\n\r\n"), "not HTTP"],
  ["an absurd length", join(int32(2 ** 31 - 1), VERSION_3), "invalid length"],
  ["a tiny length", join(int32(3), int32(0)), "invalid length"],
  ["protocol 2", startup({}, [2, 0]), "EFATAL:  belay: unsupported frontend protocol 2.0"],
  ["protocol 4", startup({}, [4, 0]), "C0A000\0Mbelay: unsupported frontend protocol 4.0"],
  ["no user", startup({ user: "" }), "names no user"],
  ["no terminator", message("", VERSION_3, cstring("user"), cstring("run_1")), "terminator"],
  ["a name without a value", message("", VERSION_3, cstring("user")), "cut short"],
  ["a cancel without a key", message("", int32(80877102)), "cancel request"],
  ["a second GSS request", join(GSS_REQUEST, GSS_REQUEST), "already negotiated"],
  ["a query before login", join(startup(), message("Q", cstring("select 1"))), "expected a SASL response"],
  ["a huge SASL message", join(startup(), Buffer.from("p"), int32(1_000_000)), "invalid length"],
  ["a cleartext password", join(startup(), message("p", cstring("agent-secret"))), "malformed SASL"],
  ["an authorization identity", join(startup(), saslInitial("SCRAM-SHA-256", "n,a=x,n=,r=x")), "malformed first"],
])("%s gets a FATAL that says so, and the connection is closed", async (_, bytes, cause) => {
  await using relay = await startRelay(backendUrl);
  const socket = dial(relay.port);
  socket.write(bytes);
  const reply = await readToClose(socket);
  expect(reply).toContain("FATAL");
  expect(reply).toContain(cause);
});

test.each([
  ["before its first byte", Buffer.of()],
  ["in the TLS handshake", SSL_REQUEST],
  ["in SCRAM", startup()],
])("a client that stalls %s is closed at the time limit", async (_, bytes) => {
  await using relay = await startRelay(backendUrl, { tls, timeLimitMs: 50 });
  const socket = dial(relay.port);
  socket.write(bytes);
  await readToClose(socket);
  expect(await relay.arrivals[0]).toEqual({ kind: "closed", reason: expect.stringContaining("login took longer") });
});

test.each([
  ["in the TLS handshake", SSL_REQUEST],
  ["in SCRAM", startup()],
])("a connection that is reset %s is only closed", async (_, bytes) => {
  await using relay = await startRelay(backendUrl, { tls });
  const client = RawClient.to(relay.port).send(bytes);
  await client.take(1);
  client.socket.resetAndDestroy();
  expect(await relay.arrivals[0]).toMatchObject({ kind: "closed" });
});

const noise = fc.uint8Array({ maxLength: 200, size: "max" }).map((bytes) => Buffer.from(bytes));
const afterStartup = (...parts: Buffer[]) => join(startup(), ...parts);
const FIRST = saslInitial("SCRAM-SHA-256", "n,,n=,r=x");

test.each([
  ["from the start", (bytes: Buffer) => bytes],
  ["as an opening packet", (bytes: Buffer) => message("", bytes)],
  ["as parameters", (bytes: Buffer) => message("", VERSION_3, bytes)],
  ["as a TLS handshake", (bytes: Buffer) => join(Buffer.of(0x16, 3, 1), bytes)],
  ["after the start-up packet", (bytes: Buffer) => afterStartup(bytes)],
  ["as the first SASL message", (bytes: Buffer) => afterStartup(message("p", bytes))],
  ["as the first SCRAM text", (bytes: Buffer) => afterStartup(saslInitial("SCRAM-SHA-256", bytes.toString("ascii")))],
  ["as the final SCRAM text", (bytes: Buffer) => afterStartup(FIRST, message("p", bytes))],
])("random bytes %s end in a clean close", async (_, place) => {
  await using relay = await startRelay(backendUrl, { tls });
  const closesCleanly = fc.asyncProperty(noise, async (bytes) => {
    const reply = await readToClose(dial(relay.port).end(place(bytes)));
    const arrival = await relay.arrivals.at(-1);
    // A slip of our own, such as reading past a buffer, would close without a word and with another reason.
    const explained = reply.includes("FATAL") ? /./ : /closed during login|^TLS failed/;
    expect(arrival).toEqual({ kind: "closed", reason: expect.stringMatching(explained) });
  });
  await fc.assert(closesCleanly, { seed: 7432, numRuns: 100 });
});
