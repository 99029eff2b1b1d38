import { createHash, createHmac } from "node:crypto";
import { once } from "node:events";
import { type IncomingMessage, request } from "node:http";
import { buffer } from "node:stream/consumers";
import { crc32 } from "node:zlib";
import { GetObjectCommand } from "@aws-sdk/client-s3";
import { SignatureV4 } from "@smithy/signature-v4";
import { onTestFinished } from "vitest";
import { createLogger } from "../../../base/log.ts";
import type { Exchange, Guard } from "../../../gateway/object/exchange.ts";
import { keysOfRun } from "../../../gateway/object/run-keys.ts";
import { startObjectGateway } from "../../../gateway/object/server.ts";
import { openLedger } from "../../../ledger/ledger.ts";
import { scratchFolder } from "../../support/folder.ts";
import { createStore, s3Client } from "../../support/minio.ts";

export const sha256 = (data) => createHash("sha256").update(data).digest("hex");
export const crc32Of = (data) => Buffer.from(crc32(data).toString(16).padStart(8, "0"), "hex").toString("base64");

class Sha256 {
  #hash;
  constructor(secret?) {
    this.#hash = secret ? createHmac("sha256", secret) : createHash("sha256");
  }
  update(data) {
    this.#hash.update(data);
  }
  async digest() {
    return this.#hash.digest();
  }
}

/** The SDK's own signer, which shares no code with the gateway's. */
export const sdkSigner = (credentials, region = "us-east-1") =>
  new SignatureV4({ credentials, region, service: "s3", sha256: Sha256, uriEscapePath: false, applyChecksum: false });

/** An aws-chunked body. With `signing`, each chunk and the trailer are signed by the SDK's signer. */
export async function chunkedBody(chunks: Buffer[], trailer?: string, signing?: { signer; seed: string; date: Date }) {
  let previous = signing?.seed;
  const sign = async (kind, ...hashes) => {
    const stamp = signing!.date.toISOString().replace(/[-:]|\.\d+/g, "");
    const lines = [`AWS4-HMAC-SHA256-${kind}`, stamp, `${stamp.slice(0, 8)}/us-east-1/s3/aws4_request`, previous];
    return (previous = await signing!.signer.sign([...lines, ...hashes].join("\n"), { signingDate: signing!.date }));
  };
  const parts: (string | Buffer)[] = [];
  for (const chunk of [...chunks, Buffer.alloc(0)]) {
    const extension = signing ? `;chunk-signature=${await sign("PAYLOAD", sha256(""), sha256(chunk))}` : "";
    parts.push(`${chunk.length.toString(16)}${extension}\r\n`, chunk, chunk.length > 0 ? "\r\n" : "");
  }
  if (trailer) parts.push(`${trailer}\r\n`);
  if (trailer && signing) parts.push(`x-amz-trailer-signature:${await sign("TRAILER", sha256(`${trailer}\n`))}\r\n`);
  return Buffer.concat([...parts, "\r\n"].map((part) => Buffer.from(part)));
}

/** Requests that no SDK would make, signed properly. */
export function rawClient({ endpoint, ...credentials }) {
  const { host, port } = new URL(endpoint);
  const signer = sdkSigner(credentials);
  const unsigned = (method, path, headers, query) => ({ method, path, query, headers: { host, ...headers } }) as never;

  function open(method, path, headers) {
    const outgoing = request({ host: "127.0.0.1", port, method, path, headers, agent: false });
    onTestFinished(() => void outgoing.destroy());
    const head = once(outgoing, "response").then(([reply]) => reply as IncomingMessage);
    const answer = head.then(async (reply) => {
      const text = (await buffer(reply)).toString();
      return { status: reply.statusCode, headers: reply.headers, text, code: /<Code>(.*?)</.exec(text)?.[1] };
    });
    answer.catch(() => {});
    return { outgoing: outgoing.on("error", () => {}), head, answer };
  }

  const raw = {
    open,
    send(method, path, headers = {}, body?: Buffer | string) {
      const { outgoing, answer } = open(method, path, headers);
      outgoing.end(body && Buffer.from(body));
      return answer;
    },
    async sign(method, path, headers = {}, { query = {}, signingDate = new Date() } = {}) {
      const all = { "x-amz-content-sha256": "UNSIGNED-PAYLOAD", ...headers };
      return (await signer.sign(unsigned(method, path, all, query), { signingDate })).headers;
    },
    signed: async (method, path, headers = {}, body?: Buffer | string) =>
      raw.send(method, path, await raw.sign(method, path, headers), body),
    async presign(method, path, headers = {}, options = {}) {
      const all = { "X-Amz-Content-Sha256": "UNSIGNED-PAYLOAD", ...headers };
      const { query } = await signer.presign(unsigned(method, path, all, {}), { expiresIn: 60, ...options });
      return `${path}?${new URLSearchParams(query as never).toString()}`;
    },
    async signedChunks(path, chunks: Buffer[], { trailer = "", query = {}, spoil = (body: Buffer) => body } = {}) {
      const date = new Date();
      const framing = {
        "content-encoding": "aws-chunked",
        "x-amz-content-sha256": `STREAMING-AWS4-HMAC-SHA256-PAYLOAD${trailer && "-TRAILER"}`,
        "x-amz-decoded-content-length": String(Buffer.concat(chunks).length),
        ...(trailer && { "x-amz-trailer": trailer.split(":")[0] }),
      };
      const headers = await raw.sign("PUT", path, framing, { query, signingDate: date });
      const body = await chunkedBody(chunks, trailer, { signer, seed: headers.authorization.slice(-64), date });
      return raw.send("PUT", `${path}?${new URLSearchParams(query).toString()}`, headers, spoil(body));
    },
  };
  return raw;
}

/** The proxy alone, in front of a bucket of its own. Its guard lets everything through until `guard` is replaced. */
export async function startProxy(s3 = {}, listener = {}) {
  const store = await createStore();
  const ledger = await openLedger(scratchFolder());
  const seen: Exchange[] = [];
  const hooks = { guard: ((exchange) => exchange.send()) as Guard };
  const gateway = await startObjectGateway({
    settings: { host: "127.0.0.1", s3Port: 0, s3: { ...store.settings, ...s3 }, ...listener },
    ledger,
    log: createLogger("silent"),
    guard(exchange) {
      seen.push(exchange);
      return hooks.guard(exchange);
    },
  });
  onTestFinished(() => gateway.close().then(() => ledger.close()));
  const { run } = await ledger.startRun();
  const access = {
    endpoint: `http://127.0.0.1:${gateway.port}`,
    region: "us-east-1",
    ...keysOfRun(run.id, run.verifier!),
  };
  const Bucket = store.bucket;
  return Object.assign(hooks, {
    ...store,
    Bucket,
    gateway,
    ledger,
    seen,
    access,
    run: run.id,
    agent: s3Client(access),
    raw: rawClient(access),
    /** What the store itself holds. */
    stored: async (Key) => {
      const found = await store.direct.send(new GetObjectCommand({ Bucket, Key })).catch((error) => {
        if (error.name !== "NoSuchKey") throw error;
      });
      return found && Buffer.from(await found.Body!.transformToByteArray());
    },
  });
}
