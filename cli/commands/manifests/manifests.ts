import { BelayCommand } from "../../command.ts";
import type { GlobalOptions } from "../../global-options.ts";
import { openManifestClient } from "../../manifests.ts";
import { report } from "../../output.ts";
import { manifestLines, manifestTable } from "../../views/manifest.ts";

export async function manifests(options: GlobalOptions, id?: string): Promise<void> {
  await using client = await openManifestClient(options);
  if (id === undefined) {
    const all = await client.list();
    return report(options, all, () => (all.length > 0 ? manifestTable(all) : ["Nothing has been prepared."]));
  }
  const manifest = await client.status(id);
  report(options, manifest, () => manifestLines(manifest, client));
}

export const command = new BelayCommand("manifests")
  .arguments("[id]")
  .description("list what has been prepared, or show one manifest")
  .examples("manifests", "manifests MANIFEST")
  .runs(manifests);
