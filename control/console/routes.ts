import { readFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import type { FastifyPluginAsync } from "fastify";
import { z } from "zod";
import { Refused, UsageError } from "../../base/errors.ts";
import { answerFaults, countConnection } from "../run-api.ts";
import { isFromElsewhere, isKnownHost, isOperator } from "./access.ts";
import { type ConsoleParts, READERS } from "./readers.ts";

interface ConsoleOptions {
  operatorToken: string;
  /** The names that it answers to, besides localhost and addresses. */
  hosts: string[];
  parts: () => ConsoleParts;
}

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

const id = z.string().regex(/^[\w-]{1,100}$/);
const question = z.object({ id: id.optional(), before: id.optional() });

/** Only GET, and nothing runs between requests. The page's files hold no data, and need no token. */
export const consoleRoutes =
  ({ operatorToken, hosts, parts }: ConsoleOptions): FastifyPluginAsync =>
  async (app) => {
    answerFaults(app);
    app.addHook("onRequest", async ({ headers }, reply) => {
      reply.headers(HEADERS);
      if (!isKnownHost(headers.host, hosts))
        throw new Refused("The console does not answer to this host name. Add it to BELAY_CONSOLE_HOSTS.");
    });

    for (const path of ["/", "/console"]) app.get(path, (_request, reply) => reply.redirect("console/"));
    for (const [path, [file, type]] of Object.entries(FILES))
      app.get(`/console/${path}`, async (_request, reply) =>
        reply.type(`${type}; charset=utf-8`).send(await readFile(join(BUNDLE, file))),
      );

    for (const [name, read] of Object.entries(READERS))
      app.get(`/console/api/${name}`, async (request, reply) => {
        if (isFromElsewhere(request.headers)) throw new Refused("The console answers only its own page.");
        if (!isOperator(request.headers.authorization, operatorToken)) {
          const error = 'This needs the operator\'s token, or a link from "belay console".';
          return reply.code(401).header("www-authenticate", "Bearer").send({ error });
        }
        countConnection(request);
        const { data, error } = question.safeParse(request.query);
        if (error) throw new UsageError("That is not the id of a run, an action or a manifest.");
        return read(parts(), data);
      });
  };
