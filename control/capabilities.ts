import { once } from "node:events";
import type { FastifyPluginAsync, FastifyRequest } from "fastify";
import { z } from "zod";
import type { Broker } from "../gateway/capabilities/broker.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { answerFaults, bodyOf, faultOf, runOf, word } from "./run-api.ts";

const command = z.array(word).min(1).max(1000);
const tokenRequest = z.object({ name: word, context: z.array(word.max(4000)).max(100) });
const redeemRequest = z.object({ name: word, command, token: word });
const execRequest = z.object({ name: word, command, cwd: word, token: word.optional() });

const line = (message: object) => `${JSON.stringify(message)}\n`;

/** What a run may ask of the gateway with its own credentials. Nothing here can make or widen a grant. */
export const capabilityRoutes =
  (ledger: Ledger, broker: Broker): FastifyPluginAsync =>
  async (app) => {
    answerFaults(app);

    /** After a rest, the fence's watch looks before the run acts. */
    async function actingRun(request: FastifyRequest) {
      const run = await runOf(ledger, request);
      await ledger.activity.wake();
      return run;
    }

    app.post("/v1/capabilities/token", async (request) => {
      const run = await actingRun(request);
      const { name, context } = bodyOf(tokenRequest, request);
      return broker.issue(run, name, context);
    });

    app.post("/v1/capabilities/redeem", async (request) => {
      const run = await actingRun(request);
      const { name, command: words, token } = bodyOf(redeemRequest, request);
      return broker.redeem(run, name, words, token);
    });

    // The answer is JSON Lines, so that output arrives as it is written. The last line is the result.
    app.post("/v1/capabilities/exec", async (request, reply) => {
      const gone = new AbortController();
      reply.raw.on("close", () => gone.abort());
      const run = await actingRun(request);
      const asked = bodyOf(execRequest, request);
      const response = reply.hijack().raw.writeHead(200, { "content-type": "application/jsonl" });
      const result = await broker
        .execute(run, asked, {
          left: gone.signal,
          onWaiting: (waiting) => response.write(line({ waiting })),
          async onOutput(stream, data) {
            if (gone.signal.aborted || response.write(line({ stream, data: data.toString("base64") }))) return;
            await once(response, "drain", { signal: gone.signal }).catch(() => {});
          },
        })
        .catch(faultOf);
      response.end(line(result));
    });
  };
