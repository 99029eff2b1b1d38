import type { Socket } from "node:net";
import { describe, expect, test } from "vitest";
import { type Backend, parseBackendUrl } from "../../../../base/backend.ts";
import { connectClient } from "../../../../base/connect.ts";
import { Authentication, authenticationRequest } from "../../../../gateway/sql/login/authentication-request.ts";
import { cancelOnBackend } from "../../../../gateway/sql/login/cancel-on-backend.ts";
import { connectBackend } from "../../../../gateway/sql/login/connect-backend.ts";
import { cstring, message } from "../../../../gateway/sql/wire/encode.ts";
import { listen } from "./relay.ts";

const backendAt = (port: number, query = "sslmode=disable") =>
  parseBackendUrl(`postgresql://app:secret@127.0.0.1:${port}/shop?${query}`, "BELAY_BACKEND_URL");

const welcome = (version: string) =>
  Buffer.concat([
    authenticationRequest(Authentication.ok),
    message("S", cstring("server_version"), cstring(version)),
    message("Z", Buffer.from("I")),
  ]);

/** A server that answers each thing it hears with the next reply. */
const scripted = (...replies: ((heard: string) => Buffer | string)[]) =>
  listen((socket: Socket) => {
    const script = [...replies];
    socket.on("error", () => {}).on("data", (heard) => socket.write(script.shift()?.(heard.toString()) ?? ""));
  });

const offerScram = () => authenticationRequest(Authentication.sasl, cstring("SCRAM-SHA-256"), cstring(""));
const challenge = (heard: string) =>
  authenticationRequest(Authentication.saslContinue, Buffer.from(`r=${heard.split(",r=")[1]}more,s=c2FsdA==,i=1`));

async function closedPort() {
  await using server = await listen(() => {});
  return server.port;
}

const forAgent = (backend: Backend) => connectBackend(backend, new Map());

describe.each([
  ["Belay's own connection", (backend: Backend) => connectClient(backend, "belay test")],
  ["an agent's connection", forAgent],
])("%s", (_, connect) => {
  test("says that nothing listens", async () => {
    await expect(connect(backendAt(await closedPort()))).rejects.toThrow("the connection was refused");
  });

  test("says that the server is too old", async () => {
    await using server = await scripted(() => welcome("14.9 (Debian)"));
    await expect(connect(backendAt(server.port))).rejects.toThrow(
      "Postgres 14.9 (Debian), and Belay needs 15 or later",
    );
  });

  test("says that the server is not Postgres", async () => {
    await using server = await scripted(() => "HTTP/1.1 400 Bad Request\r\n\r\n");
    await expect(connect(backendAt(server.port, ""))).rejects.toThrow("does not answer like Postgres");
  });

  test("gives up on a silent server", async () => {
    await using server = await scripted();
    await expect(connect({ ...backendAt(server.port), connectTimeoutMs: 50 })).rejects.toThrow("connect_timeout");
  });

  test("gives up on a server that falls silent in the TLS handshake", async () => {
    await using server = await scripted(() => "S");
    await expect(connect({ ...backendAt(server.port, ""), connectTimeoutMs: 50 })).rejects.toThrow("connect_timeout");
  });
});

test.each([
  ["signs wrongly", () => authenticationRequest(Authentication.saslFinal, Buffer.from(`v=${"A".repeat(43)}=`))],
  ["skips its signature", () => welcome("18.0")],
])("a server that %s is not believed", async (_, last) => {
  await using server = await scripted(offerScram, challenge, last);
  await expect(forAgent(backendAt(server.port))).rejects.toThrow("could not prove that it knows the password");
});

test.each([
  ["an error that is cut short", message("E", Buffer.from("Mno room")), "no room"],
  ["an MD5 request without its salt", authenticationRequest(Authentication.md5Password), "malformed"],
  ["a request without its code", message("R", Buffer.alloc(2)), "malformed"],
  ["a request for GSSAPI", authenticationRequest(7), "authentication method 7"],
])("%s ends the login with its cause", async (_, reply, cause) => {
  await using server = await scripted(() => reply);
  await expect(forAgent(backendAt(server.port))).rejects.toThrow(cause);
});

test("plain bytes that follow the server's yes to TLS are not believed", async () => {
  await using server = await scripted(() => Buffer.concat([Buffer.from("S"), welcome("18.0")]));
  await expect(forAgent(backendAt(server.port, "sslmode=require"))).rejects.toThrow("stray bytes");
});

test("the agent is told the cause, but not where the server is", async () => {
  await expect(forAgent(backendAt(await closedPort()))).rejects.toMatchObject({
    message: expect.stringContaining("127.0.0.1"),
    report: { severity: "FATAL", code: "08001", message: expect.not.stringContaining("127.0.0.1") },
  });
});

test("a cancel for a server that is gone is dropped", async () => {
  await expect(cancelOnBackend(backendAt(await closedPort()), Buffer.alloc(8))).resolves.toBeUndefined();
});
