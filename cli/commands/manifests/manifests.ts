import { BelayCommand } from "../../command.ts";
import type { GlobalOptions } from "../../global-options.ts";
import { openDesk } from "../../manifests.ts";
import { report } from "../../output.ts";
import { manifestLines, manifestTable } from "../../views/manifest.ts";

export async function manifests(options: GlobalOptions, id?: string): Promise<void> {
  await using desk = await openDesk(options);
  if (id === undefined) {
    const all = await desk.list();
    return report(options, all, () => (all.length > 0 ? manifestTable(all) : ["Nothing has been prepared."]));
  }
  const manifest = await desk.status(id);
  report(options, manifest, () => manifestLines(manifest, desk));
}

export const command = new BelayCommand("manifests")
  .arguments("[id]")
  .description("list what has been prepared, or show one manifest")
  .examples("manifests", "manifests MANIFEST")
  .runs(manifests);
