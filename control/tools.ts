import type { FastifyPluginAsync, FastifyRequest } from "fastify";
import { z } from "zod";
import { Stopwatch } from "../base/measurements.ts";
import type { ToolGate } from "../gateway/mcp-proxy/gate.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { answerFaults, bodyOf, runOf, word } from "./run-api.ts";

const bodyLimit = 64 * 2 ** 20;
/** So long, a revoked run may go on reading. A write looks for itself. */
const TRUST_MS = 250;

/** There is no way to send a declaration, nor to say "I am sandboxed". */
const origin = z.object({
  command: z.array(word).optional(),
  url: word.optional(),
  cwd: word.startsWith("/"),
  cwdIdentity: z.string(),
  variables: z.record(z.string(), z.string()),
});
const call = z.object({
  origin,
  tool: z.string().max(500),
  arguments: z.string(),
  readOnlyHint: z.boolean(),
  seen: z.array(z.unknown()).optional(),
});
const end = z.object({
  action: z.string(),
  ending: z.union([
    z.object({ how: z.literal("answered"), failed: z.boolean(), content: z.unknown().optional() }),
    z.object({ how: z.enum(["unsent", "paused", "deferred", "silent", "lost"]) }),
  ]),
});

export const toolRoutes =
  (ledger: Ledger, gate: ToolGate): FastifyPluginAsync =>
  async (app) => {
    // Deriving a password's keys takes longer than all the rest of a read, so a connection does it once.
    const logins = new WeakMap<object, { authorization?: string; run: string; at: number }>();
    async function loginOf(request: FastifyRequest): Promise<string> {
      const [{ socket, headers }, at] = [request, performance.now()];
      const known = logins.get(socket);
      const isKnown = known !== undefined && known.authorization === headers.authorization;
      if (isKnown && at - known.at < TRUST_MS) return known.run;
      const isLive = isKnown && (await ledger.run(known.run))?.revokedAt === null;
      const run = isLive ? known.run : await runOf(ledger, request);
      logins.set(socket, { authorization: headers.authorization, run, at });
      return run;
    }

    answerFaults(app);
    // A server's results are data, in which any key may stand.
    app.addContentTypeParser("application/json", { parseAs: "string" }, app.getDefaultJsonParser("ignore", "ignore"));
    app.post("/v1/mcp/terms", async (request) => {
      await loginOf(request);
      return gate.terms(bodyOf(origin, request));
    });
    app.post("/v1/mcp/calls", { bodyLimit }, async (request) => {
      const login = await loginOf(request);
      return Stopwatch.timeRequest("mcp", "proof", () =>
        gate.admit(bodyOf(call, request), { login, run: async () => login }),
      );
    });
    app.post("/v1/mcp/endings", { bodyLimit }, async (request) => {
      const run = await loginOf(request);
      const { action, ending } = bodyOf(end, request);
      await Stopwatch.timeRequest("mcp", "record", () => gate.end(action, ending, run));
      return {};
    });
  };
