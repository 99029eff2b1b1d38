import { UsageError } from "../../base/errors.ts";
import type { Variables } from "../../base/variables.ts";
import { Unanswered } from "../../client/gateway.ts";
import type { GateClient } from "../../gateway/mcp-proxy/request.ts";
import type { Cleanup } from "../cleanup.ts";
import { hookSettings } from "../hook/settings.ts";
import { remoteGateClient } from "./remote.ts";

/** The run's gateway. Where there is none, or it does not answer, the ledger in the home; but never in a sandbox. */
export function gateClientFor(cleanup: Cleanup, variables: Variables): GateClient {
  const { gateway, sandbox, run } = hookSettings(variables);
  if (sandbox && !gateway) throw new UsageError("In the sandbox, pass BELAY_GATEWAY_URL on to the proxy.");
  const remote = gateway ? cleanup.closing(remoteGateClient(gateway)) : undefined;
  let opened: Promise<GateClient> | undefined;
  const local = () =>
    (opened ??= import("./local.ts").then(({ localGateClient }) => localGateClient(cleanup, variables, run)));
  async function consult<T>(ask: (gateClient: GateClient) => Promise<T>): Promise<T> {
    try {
      if (remote) return await ask(remote);
    } catch (error) {
      if (sandbox || !(error instanceof Unanswered)) throw error;
    }
    return ask(await local());
  }
  return {
    terms: (origin) => consult((gateClient) => gateClient.terms(origin)),
    admit: (call) => consult((gateClient) => gateClient.admit(call)),
    // Only the gate that let a call through knows of it.
    end: (action, ending) =>
      Promise.all([
        opened?.then((own) => own.end(action, ending)),
        remote?.end(action, ending).catch((error: unknown) => {
          if (!opened) throw error;
        }),
      ]),
  };
}
