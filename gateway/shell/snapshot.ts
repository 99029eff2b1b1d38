import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../base/errors.ts";
import { newId } from "../../base/ids.ts";
import type { Checkpoints, Taken } from "../../capture/files/project/checkpoints.ts";
import type { Before } from "./request.ts";

export type Snapshot = Pick<Taken, "evidence" | "stateDigest"> & { intent?: Taken["intent"]; failure?: string };

const LATE = "saving them took longer than the host waits";

/** A snapshot that ends after the hook has given up may have raced the command, so it is thrown away. */
export async function snapshotFor(checkpoints: Checkpoints, request: Before, drill: boolean): Promise<Snapshot> {
  const { root, reading, waived, narrow, background, patienceMs } = request;
  if (reading.readOnly) return { evidence: { changesData: false, hazards: [] }, stateDigest: "" };
  const action = newId("act");
  const opaque =
    reading.writesUnnamed ||
    [reading, waived].some(
      (part) =>
        part.opaque.length > 0 || part.pauses.some(({ kind }) => kind === "unresolved" || kind === "network-code"),
    );
  // One that only ends a process, or writes in the temp folder, puts nothing in the project at stake.
  const isApart =
    !opaque &&
    reading.touches.length + reading.pauses.length + waived.pauses.length === 0 &&
    (reading.lasting.length > 0 || reading.effects.every(({ path }) => path !== undefined));
  const deadline = performance.now() + patienceMs;
  const over = new AbortController();
  const late = sleep(patienceMs, undefined, { signal: over.signal }).catch(() => undefined);
  const taking = checkpoints.take({
    action,
    root,
    touches: reading.touches,
    narrow: narrow || isApart,
    opaque,
    drill,
    background,
    git: reading.git,
  });
  const taken = await Promise.race([taking.catch(messageOf), late]);
  over.abort();
  if (typeof taken === "object" && performance.now() < deadline) return taken;

  void taking.then(() => checkpoints.discard(action)).catch(() => {});
  const failure = `the project's files were not saved: ${typeof taken === "string" ? taken.replace(/\.$/, "") : LATE}`;
  return {
    evidence: { changesData: true, hazards: [{ kind: "uncaptured", reason: failure }] },
    stateDigest: "",
    failure,
  };
}
