import type { FastifyPluginAsync } from "fastify";
import { z } from "zod";
import { Stopwatch } from "../base/measurements.ts";
import type { HookGate } from "../gateway/shell/gate.ts";
import { type HookRequest, SHELL_GATES } from "../gateway/shell/request.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { answerFaults, bodyOf, runOf, word } from "./run-api.ts";

const LARGEST_BODY = 16 * 2 ** 20;

const name = z.string().max(500);
const speaker = z.object({
  host: name,
  conversation: name,
  agent: z.object({ id: name, name: name.optional() }).optional(),
});

const effect = z.object({ tool: z.literal("shell"), op: name, subject: z.string(), path: z.string().optional() });
const pause = z.object({
  kind: z.enum(["outside", "no-image", "remote", "belay", "unresolved", "network-code"]),
  reason: z.string(),
  words: z.array(z.string()).optional(),
});
const cautions = z.object({ pauses: z.array(pause), opaque: z.array(z.string()) });

/** There is no way to say "I am sandboxed": the gateway knows that by itself. */
const hookRequest: z.ZodType<HookRequest> = z.discriminatedUnion("event", [
  speaker.extend({
    event: z.literal("before"),
    call: name,
    text: z.string(),
    digest: name,
    cwd: word,
    root: word,
    rootIdentity: name,
    reading: cautions.extend({
      readOnly: z.boolean(),
      effects: z.array(effect),
      touches: z.array(word),
      writesUnnamed: z.boolean().default(false),
      git: z.enum(["only", "also"]).optional(),
      lasting: z.array(z.string()).default([]),
    }),
    waived: cautions,
    narrow: z.boolean(),
    background: z.boolean(),
    shellGate: z.enum(SHELL_GATES),
    prompts: z.boolean(),
    patienceMs: z.number().min(0).max(3600e3),
  }),
  speaker.extend({ event: z.enum(["after", "declined"]), call: name, startedAt: z.number().optional() }),
  speaker.extend({ event: z.literal("missed"), text: z.string(), cause: z.string() }),
  speaker.extend({ event: z.enum(["turn-end", "session-end"]) }),
  speaker.extend({ event: z.literal("subagent"), child: name }),
]);

export const hookRoutes =
  (ledger: Ledger, gate: HookGate): FastifyPluginAsync =>
  async (app) => {
    answerFaults(app);
    app.post("/v1/hooks", { bodyLimit: LARGEST_BODY }, async (request) => {
      const run = await runOf(ledger, request);
      const asked = bodyOf(hookRequest, request);
      const stage = asked.event === "before" ? "proof" : "record";
      return Stopwatch.timeRequest("shell", stage, () => gate.answer(asked, { run, loggedIn: true }));
    });
  };
