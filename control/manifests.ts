import type { FastifyPluginAsync } from "fastify";
import { z } from "zod";
import type { Manifests } from "../gateway/manifests/manifests.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { answerFaults, bodyOf, runOf, word } from "./run-api.ts";

const LARGEST_BODY = 4 * 2 ** 20;

const prepareRequest = z.object({ manifest: z.unknown(), cwd: word.optional(), cwdIdentity: word.optional() });
const idRequest = z.object({ id: word.max(100) });

/** What a run may do with its own manifests. Nothing here can approve one. */
export const manifestRoutes =
  (ledger: Ledger, manifests: () => Manifests): FastifyPluginAsync =>
  async (app) => {
    answerFaults(app);

    app.post("/v1/manifests/prepare", { bodyLimit: LARGEST_BODY }, async (request) => {
      const run = await runOf(ledger, request);
      const { manifest, ...origin } = bodyOf(prepareRequest, request);
      return manifests().prepare(manifest, { ...origin, run });
    });

    for (const verb of ["commit", "status"] as const)
      app.post(`/v1/manifests/${verb}`, async (request) => {
        const run = await runOf(ledger, request);
        return manifests()[verb](bodyOf(idRequest, request).id, { run });
      });

    app.post("/v1/manifests/list", async (request) => {
      const run = await runOf(ledger, request);
      return manifests().list({ run });
    });
  };
