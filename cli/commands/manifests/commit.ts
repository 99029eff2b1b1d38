import { openDesk } from "../../manifests.ts";
import { report } from "../../output.ts";
import type { GlobalOptions } from "../../global-options.ts";
import { manifestLines, manifestTable } from "../../views/manifest.ts";

export async function commit(options: GlobalOptions, id: string): Promise<number> {
  await using desk = await openDesk(options);
  const manifest = await desk.commit(id);
  report(options, manifest, () => manifestLines(manifest, desk));
  return manifest.status === "committed" ? 0 : 1;
}

export async function manifests(options: GlobalOptions, id?: string): Promise<void> {
  await using desk = await openDesk(options);
  if (id === undefined) {
    const all = await desk.list();
    return report(options, all, () => (all.length > 0 ? manifestTable(all) : ["Nothing has been prepared."]));
  }
  const manifest = await desk.status(id);
  report(options, manifest, () => manifestLines(manifest, desk));
}
