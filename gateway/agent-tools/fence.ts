import { statusOf, survey } from "../../recovery/fence/survey.ts";
import { notify } from "../../recovery/notifications.ts";
import type { Call } from "./tool.ts";

const COMMAND = "belay fence reconcile";

/** Other runs' actions are only counted, and a store's error may name its address. */
export async function fenceStatus(call: Call) {
  const { ledger, origin } = call;
  const found = await statusOf(ledger, await survey(ledger, await call.stores(), "presence"));
  const { fenced, since, causes, stores, possiblySent } = found;
  const family = await ledger.family(origin.run);
  return {
    fenced,
    since,
    causes,
    stores: stores.map(({ name, state }) => ({ name, state })),
    possiblySent: possiblySent.filter(({ run }) => family.includes(run)),
    possiblySentCount: possiblySent.length,
    ...(fenced && { next: `Only a person can clear it, with "${COMMAND}". Reads go on meanwhile.` }),
  };
}

export async function requestReconcile({ ledger, origin, settings, log }: Call, { reason }: { reason: string }) {
  const fence = await ledger.fence.current();
  if (!fence) return { fenced: false, requested: false };
  if (await ledger.fence.noteRequest(fence.id ?? "anchor", origin.run, reason)) {
    const event = { event: "fence", text: `Run ${origin.run} asks for "${COMMAND}".`, run: origin.run, reason };
    void notify({ settings, ledger, log }, event, { page: "coverage" });
  }
  return { fenced: true, requested: true, command: COMMAND, next: "Show the person that command, and wait." };
}
