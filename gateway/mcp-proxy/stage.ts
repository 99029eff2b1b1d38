import { Failure, messageOf } from "../../base/errors.ts";
import { noteCaptured } from "../../base/measurements.ts";
import { counted } from "../../base/text.ts";
import type { Change } from "../../capture/journal/driver.ts";
import type { Checkpoints, Taken } from "../../capture/files/project/checkpoints.ts";
import type { Connections } from "../../capture/tool/connections.ts";
import { callChange, type ToolIntent } from "../../capture/tool/outcome.ts";
import { changesBetween, find, foreseen, patternsOf, readsFor } from "../../capture/tool/records.ts";
import { rehearse } from "../../capture/tool/rehearse.ts";
import type { ToolCall } from "../../capture/tool/requests.ts";
import type { Server, Tool } from "../../capture/tool/schema.ts";
import { canonical } from "../../capture/tool/select.ts";
import { digestOf } from "../../ledger/chain/chain.ts";
import type { Evidence } from "../../oracle/assess.ts";
import type { HazardKind } from "../../oracle/effect.ts";
import { proofFrom, unless, UNREHEARSED } from "../../oracle/proof.ts";
import { folderIdentity } from "../shell/paths.ts";
import type { Reading } from "./classify.ts";
import type { CallRequest } from "./request.ts";

/** What has been saved for a call, and how far that takes it back. */
export interface Staged {
  evidence: Evidence;
  /** A digest of the before-state, which an approval binds. */
  stateDigest: string;
  changes: Change[];
  captured?: ToolIntent["captured"];
  checkpoint?: Taken["intent"];
}

export interface Staging {
  action: string;
  call: CallRequest;
  reading: Reading;
  intent: ToolIntent;
  server: Server;
  /** Why Belay makes no calls of its own to this server. */
  unreachable?: string;
  sandbox?: string;
  drill: boolean;
  maxImageBytes: number;
  connections: Connections;
  checkpoints: Checkpoints;
}

export const unsaved = (kind: HazardKind, reason: string): Staged => ({
  evidence: { changesData: true, hazards: [{ kind, reason }] },
  stateDigest: "",
  changes: [],
});

async function stageFiles({
  action,
  call: { origin },
  reading,
  sandbox,
  drill,
  checkpoints,
}: Staging): Promise<Staged> {
  if (origin.url || (!sandbox && folderIdentity(origin.cwd) !== origin.cwdIdentity))
    throw new Failure("Belay does not see the server's files");
  if (reading.touches.length === 0) throw new Failure("it names no path that can be saved");
  const taken = await checkpoints.take({
    action,
    root: sandbox ?? origin.cwd,
    touches: reading.touches,
    narrow: true,
    drill,
  });
  return { evidence: taken.evidence, stateDigest: taken.stateDigest, changes: [], checkpoint: taken.intent };
}

/** Belay reads the before-state itself, as its undo will. The agent's connection has to show the same. */
async function stageRecords(staging: Staging, capture: Exclude<Tool["capture"], string | undefined>) {
  const { call, reading, server, connections, drill, maxImageBytes } = staging;
  const patterns = patternsOf(capture, reading.given);
  const reads = readsFor(server, patterns);
  const own = await connections.to(server);
  if (!call.seen) return reads;
  if (call.seen.length !== reads.length) throw new Failure("the server did not let it be read");
  const results = new Map(reads.map((read, at) => [canonical(read), call.seen?.[at]]));
  const before = await find(server, patterns, own);
  if (changesBetween(before, await find(server, patterns, async (read) => results.get(canonical(read)))).length > 0)
    throw new Failure("Belay's own connection shows other records than the agent's");
  const image = canonical(before);
  if (Buffer.byteLength(image) > maxImageBytes) throw new Failure("it is larger than BELAY_MAX_IMAGE_BYTES");
  noteCaptured("tool", Buffer.byteLength(image));

  const request = { tool: call.tool, arguments: reading.given };
  const fault = drill
    ? await rehearse(connections, server, { patterns, before, request }).then(() => undefined, messageOf)
    : UNREHEARSED;
  const proof = proofFrom(
    {
      capture: [true, `${counted(Object.keys(before).length, "record")} saved, and both connections agree`],
      invertible: unless(fault, "the call and its inverse ran on a copy, and left the before-state"),
      retention: [true, "the records are in the ledger, and within the size limit"],
      compensation: [true, "it is declared to change nothing but these records"],
      executor: [true, "Belay reached the server as the tools file declares it"],
    },
    drill,
  );
  const named = foreseen(server, patterns, before);
  // A record whose key the server chooses has no name yet. Until it has, the call stands in for it.
  const changes = named.length > 0 ? named : [callChange(staging.intent, staging.action)];
  const evidence = { changesData: true, hazards: [], proof };
  return { evidence, stateDigest: digestOf(image), changes, captured: { patterns, before } };
}

/** Gives the reads that the proxy has to make first, if there are any. */
export async function stage(staging: Staging): Promise<Staged | ToolCall[]> {
  const { action, call, reading, intent, server, unreachable, connections } = staging;
  const { declared } = reading;
  if (!declared) return unsaved("unknown", `tool ${call.tool} may write, and no tools file declares it`);
  const { capture, compensate, effect } = declared;
  if (!capture && !compensate)
    return unsaved(effect === "external" ? "outside" : "uncaptured", `tool ${call.tool} has no declared way back`);
  try {
    if (capture === "files") return await stageFiles(staging);
    if (unreachable) throw new Failure(unreachable);
    if (capture) return await stageRecords(staging, capture);
    await connections.to(server);
    const staged = unsaved("unproven", `${call.tool} is not undone, but compensated by ${compensate?.tool}`);
    return { ...staged, changes: [callChange(intent, action)] };
  } catch (error) {
    const lack = capture ? "its before-state was not saved" : "it cannot be compensated";
    return unsaved("uncaptured", `${lack}: ${messageOf(error).replace(/\.$/, "")}`);
  }
}
