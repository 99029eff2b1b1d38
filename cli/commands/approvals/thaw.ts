import { openSigner } from "../../../authority/signer.ts";
import { thaw as liftFreeze } from "../../../authority/thaw.ts";
import { BelayCommand } from "../../command.ts";
import type { GlobalOptions } from "../../global-options.ts";
import { report } from "../../output.ts";
import { Workspace } from "../../workspace.ts";

async function thaw(options: GlobalOptions): Promise<void> {
  await using workspace = new Workspace(options);
  const lifted = await liftFreeze(await workspace.ledger(), () => openSigner(options));
  report(options, { frozen: false, lifted }, () => [lifted ? "Agents can write again." : "Nothing was frozen."]);
}

export const command = new BelayCommand("thaw")
  .description("lift the freeze; it takes a signature once an approver is enrolled")
  .examples("thaw")
  .runs(thaw);
