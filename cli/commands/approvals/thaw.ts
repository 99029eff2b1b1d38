import { openSigner } from "../../../authority/signer.ts";
import { thaw as liftFreeze } from "../../../authority/thaw.ts";
import { report } from "../../output.ts";
import type { GlobalOptions } from "../../global-options.ts";
import { Workspace } from "../../workspace.ts";

export async function thaw(options: GlobalOptions): Promise<void> {
  await using workspace = new Workspace(options);
  const lifted = await liftFreeze(await workspace.ledger(), () => openSigner(options));
  report(options, { frozen: false, lifted }, () => [lifted ? "Agents can write again." : "Nothing was frozen."]);
}
