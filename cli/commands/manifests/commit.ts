import { BelayCommand } from "../../command.ts";
import type { GlobalOptions } from "../../global-options.ts";
import { openManifestClient } from "../../manifests.ts";
import { report } from "../../output.ts";
import { manifestLines } from "../../views/manifest.ts";

async function commit(options: GlobalOptions, id: string): Promise<number> {
  await using client = await openManifestClient(options);
  const manifest = await client.commit(id);
  report(options, manifest, () => manifestLines(manifest, client));
  return manifest.status === "committed" ? 0 : 1;
}

export const command = new BelayCommand("commit")
  .arguments("<id>")
  .description("execute what was prepared and approved, or settle a commit that was interrupted")
  .examples("commit MANIFEST")
  .runs(commit);
