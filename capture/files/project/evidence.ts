import { accessSync, constants } from "node:fs";
import { dirname } from "node:path";
import { counted } from "../../../base/text.ts";
import type { Evidence } from "../../../oracle/assess.ts";
import type { Hazard } from "../../../oracle/effect.ts";
import { proofFrom, unless, UNREHEARSED } from "../../../oracle/proof.ts";
import { liesIn, raw, shown, statOf } from "../paths.ts";
import { omissionOf } from "../state.ts";
import type { ImageStore } from "../store.ts";
import { isIgnored } from "../git/ignore.ts";
import { parseGitKey, pathOfKey } from "../git/layout.ts";
import type { Listing } from "../git/objects.ts";
import { strayIn } from "../git/strays.ts";
import { hazardsOf } from "./difference.ts";
import { drill } from "./replica.ts";
import { OVER_LIMIT, type Snapshot } from "./scan.ts";
import { type Extent, isAtStake, isNamed } from "./scope.ts";

export interface Gaps {
  /** Every path without an image, at stake or not. */
  omitted: string[];
  foreseen: Hazard[];
}

/** What has no image. The action is known to reach some of it, and may reach the rest. */
export function gapsIn(store: ImageStore, extent: Extent, snapshot: Snapshot): Gaps {
  const [omitted, reached, exposed] = [[] as string[], [] as string[], [] as string[]];
  const isSpared = (key: string) =>
    extent.git === "only" && !parseGitKey(key) && isIgnored(extent.top ?? extent.root, key);
  for (const [key, state] of snapshot) {
    let why = state.type === "device" ? "is a device" : omissionOf(state);
    if (state.objects && isAtStake(extent, key))
      why = store.document<Listing>(state.objects.listing).find(([, file]) => file.omitted)?.[1].omitted;
    const isShared = state.type === "file" && state.shared && extent.touches.includes(key);
    if (isShared && !why) exposed.push(`${shown(key)} has a hard link that is not saved`);
    if (!why) continue;
    const name = state.objects ? `an object in ${shown(pathOfKey(key))}` : shown(key.replace("//", "/"));
    omitted.push(name);
    if (isNamed(extent, key) && !parseGitKey(key)) reached.push(`${name} ${why}, so it has no image`);
    else if (isAtStake(extent, key) && !isSpared(key)) exposed.push(`${name} ${why}, and the command may change it`);
  }
  return { omitted, foreseen: [...hazardsOf("uncaptured", reached), ...hazardsOf("unproven", exposed)] };
}

/** A folder of one's own can always be opened for the while. */
function mayWriteIn(folder: string): boolean {
  if ((statOf(folder)?.uid ?? process.geteuid?.()) === process.geteuid?.()) return true;
  try {
    accessSync(raw(folder), constants.W_OK | constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

export async function evidenceFor(
  store: ImageStore,
  extent: Extent,
  snapshot: Snapshot,
  { omitted, foreseen, drills }: Gaps & { drills: boolean },
): Promise<Evidence> {
  const refused = extent.refused.map(({ path, why }) => `${shown(path)} ${why}, so what changes in it has no image`);
  // No later look would miss these, so they stay on the record.
  const strays = [...snapshot].flatMap(
    ([key, { objects }]) => (objects && isNamed(extent, key) && strayIn(pathOfKey(key))) || [],
  );
  const hazards = [...hazardsOf("uncaptured", refused), ...hazardsOf("unproven", strays), ...foreseen];
  const gaps = hazards.filter(({ kind }) => kind === "uncaptured").map(({ reason }) => reason);
  const tooLarge = gaps.find((reason) => reason.includes(OVER_LIMIT));
  const atStake: Snapshot = drills ? new Map([...snapshot].filter(([key]) => isAtStake(extent, key))) : new Map();
  const fault = drills ? await drill(store, extent, atStake) : UNREHEARSED;
  const folders = extent.touches.filter(
    (path) => path !== extent.root && extent.starts.some((one) => liesIn(path, one)),
  );
  const closed = [...(extent.top ? [extent.root] : []), ...folders.map(dirname)].find((folder) => !mayWriteIn(folder));
  const leftOut =
    omitted.length > 0 ? `; left out: ${omitted.slice(0, 3).join(", ")}${omitted.length > 3 ? ", …" : ""}` : "";
  const proof = proofFrom(
    {
      capture: unless(gaps[0], `a checkpoint holds ${counted(snapshot.size, "path")}${leftOut}`),
      invertible: unless(fault, `${counted(atStake.size, "path")} came back as saved in a scratch folder`),
      retention: unless(tooLarge, "the images are on disk, and within the size limit"),
      compensation: [true, "files, refs and databases come back from their images"],
      executor: unless(closed && `Belay's user cannot write in ${shown(closed)}`, "Belay's user can write there"),
    },
    drills,
  );
  return { changesData: true, hazards, proof };
}
