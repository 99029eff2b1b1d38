import { readFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { PassThrough } from "node:stream";
import type { FastifyPluginAsync, FastifyReply, FastifyRequest } from "fastify";
import { enrolledKeys } from "../../authority/approvers.ts";
import { localConsoleUrl } from "../../base/console-link.ts";
import { Failure, messageOf, Refused } from "../../base/errors.ts";
import { answerFaults, checked, countConnection } from "../run-api.ts";
import { isFromElsewhere, isKnownHost, operatorOf } from "./access.ts";
import { type Act, ACTS, type News } from "./acts.ts";
import type { ConsoleParts, GatewayParts } from "./parts.ts";
import { type Reader, READERS } from "./readers.ts";
import { acceptSignature, challengeFor } from "./signing.ts";

const BUNDLE = join(dirname(createRequire(import.meta.url).resolve("belay/package.json")), "dist/console");
const FILES = {
  "": ["index.html", "text/html"],
  "app.js": ["app.js", "text/javascript"],
  "app.css": ["app.css", "text/css"],
  "icon.svg": ["icon.svg", "image/svg+xml"],
} as const;

const HEADERS = {
  "content-security-policy": [
    "default-src 'none'",
    ...["script", "style", "img", "connect"].map((kind) => `${kind}-src 'self'`),
    ...["base-uri", "form-action", "frame-ancestors", "trusted-types"].map((directive) => `${directive} 'none'`),
    "require-trusted-types-for 'script'",
  ].join("; "),
  "cross-origin-opener-policy": "same-origin",
  "cross-origin-resource-policy": "same-origin",
  "x-content-type-options": "nosniff",
  "referrer-policy": "no-referrer",
  "cache-control": "no-store",
};

const HEARTBEAT_MS = 2000;

/** A line of JSON for each piece of news, and one for the end. The work goes on if the page has gone. */
function sendAsItGoes(reply: FastifyReply, work: (tell: (news: News) => void) => Promise<unknown>) {
  const lines = new PassThrough();
  const say = (line: object) => lines.writable && lines.write(`${JSON.stringify(line)}\n`);
  // Proxies close a connection that stays silent, and the page takes silence for a dead gateway.
  const heartbeat = setInterval(() => say({}), HEARTBEAT_MS);
  void Promise.resolve(say)
    .then(work)
    .then(
      (outcome = null) => say({ outcome }),
      (error: unknown) => say({ error: messageOf(error) }),
    )
    .finally(() => {
      clearInterval(heartbeat);
      lines.end();
    });
  return reply.type("application/x-ndjson").header("x-accel-buffering", "no").send(lines);
}

/** The page's files hold no data, and need no token. `hosts` are its names, besides localhost and addresses. */
export const consoleRoutes =
  (gateway: GatewayParts, hosts: string[]): FastifyPluginAsync =>
  async (app) => {
    const publicUrlOf = ({ protocol, socket }: FastifyRequest): URL =>
      new URL(gateway.settings.consoleUrl ?? localConsoleUrl(protocol === "https", socket.localPort));

    function partsForAnyone(request: FastifyRequest): ConsoleParts {
      const publicUrl = publicUrlOf(request);
      if (isFromElsewhere(request.headers, publicUrl.origin))
        throw new Refused("The console answers only its own page.");
      return { ...gateway, publicUrl };
    }

    async function partsForOperator(request: FastifyRequest, reply: FastifyReply): Promise<ConsoleParts> {
      const parts = partsForAnyone(request);
      const operator = operatorOf(request.headers.authorization, gateway.operatorToken);
      if (!operator || (operator.keyId && !(await enrolledKeys(gateway.ledger)).has(operator.keyId))) {
        reply.header("www-authenticate", "Bearer");
        const error = new Failure('This needs a passkey, the operator\'s token, or a link from "belay console".');
        throw Object.assign(error, { statusCode: 401 });
      }
      countConnection(request);
      return { ...parts, ...operator };
    }

    answerFaults(app);
    app.addHook("onRequest", async (request, reply) => {
      reply.headers(HEADERS);
      if (!isKnownHost(request.headers.host, [...hosts, publicUrlOf(request).hostname]))
        throw new Refused("The console does not answer to this host name. Set BELAY_PUBLIC_URL to its address.");
    });

    for (const path of ["/", "/console"]) app.get(path, (_request, reply) => reply.redirect("console/"));
    for (const [path, [file, type]] of Object.entries(FILES))
      app.get(`/console/${path}`, async (_request, reply) =>
        reply.type(`${type}; charset=utf-8`).send(await readFile(join(BUNDLE, file))),
      );

    // A question that does not fit in an address is posted.
    for (const [name, { question, read }] of Object.entries<Reader>(READERS))
      app.route({
        method: ["GET", "POST"],
        url: `/console/api/${name}`,
        handler: async (request, reply) =>
          read(await partsForOperator(request, reply), checked(question, request.body ?? request.query)),
      });

    for (const [name, act] of Object.entries<Act>(ACTS)) {
      const partsOf = name === "sign-in" ? partsForAnyone : partsForOperator;
      app.post(`/console/acts/${name}/challenge`, async (request, reply) =>
        challengeFor(await partsOf(request, reply), name, act, request.body),
      );
      app.post(`/console/acts/${name}`, async (request, reply) =>
        sendAsItGoes(reply, await acceptSignature(await partsOf(request, reply), name, act, request.body)),
      );
    }
  };
