import { loadCatalog } from "../../../authority/capabilities/catalog.ts";
import { openSigner } from "../../../authority/signer.ts";
import { SQL_MIGRATE } from "../../../authority/sql-grants.ts";
import { verifySigned } from "../../../authority/verify.ts";
import { Refused, UsageError } from "../../../base/errors.ts";
import { newId } from "../../../base/ids.ts";
import { parseDuration } from "../../../base/quantities.ts";
import type { Grant } from "../../../ledger/approvals/grants.ts";
import type { Ledger } from "../../../ledger/ledger.ts";
import { unknownRun } from "../../../ledger/runs/runs.ts";
import { isTablePattern } from "../../../policy/table-pattern.ts";
import { refuseIfFenced } from "../../../recovery/fence/guard.ts";
import { BelayCommand, collect } from "../../command.ts";
import type { GlobalOptions } from "../../global-options.ts";
import { report } from "../../output.ts";
import { grantTable } from "../../views/grants.ts";
import { Workspace } from "../../workspace.ts";

interface GrantOptions extends GlobalOptions {
  run?: string;
  role?: string;
  scope?: string[];
  uses?: string;
  for: string;
}

const LONGEST_MS = 365 * 86_400e3;

function termsOf(name: string, { run, role, scope, uses, for: duration }: GrantOptions) {
  if (!run === !role) throw new UsageError("Say who gets it, with either --run ID or --role NAME.");
  if (uses !== undefined && !/^[1-9]\d{0,8}$/.test(uses))
    throw new UsageError("--uses must be a whole number above 0.");
  const durationMs = parseDuration(duration);
  if (!durationMs || durationMs > LONGEST_MS)
    throw new UsageError("--for must be a duration such as 90s, 15m or 8h, of a year at most.");
  const odd = scope?.find((glob) => glob === "" || (name === SQL_MIGRATE && !isTablePattern(glob)));
  if (odd !== undefined) throw new UsageError(`--scope "${odd}" cannot match anything that ${name} acts on.`);
  return { durationMs, run: run || null, role: role || null, scope: scope ?? null, uses: uses ? Number(uses) : null };
}

async function assertLive(ledger: Ledger, id: string): Promise<void> {
  const run = await ledger.run(id);
  if (!run) throw unknownRun(id);
  if (run.revokedAt) throw new UsageError(`Run ${id} is revoked, so it could not use a grant.`);
}

async function grant(options: GrantOptions, name: string): Promise<void> {
  await using workspace = new Workspace(options);
  const names = [SQL_MIGRATE, ...loadCatalog(workspace.settings.capabilitiesFile).keys()];
  if (!names.includes(name))
    throw new UsageError(`There is no capability ${name}. The names are: ${names.join(", ")}.`);
  const { durationMs, ...terms } = termsOf(name, options);
  const ledger = await workspace.ledger();
  await refuseIfFenced(ledger, "Nothing was granted");
  if (terms.run) await assertLive(ledger, terms.run);

  const signer = await openSigner(options);
  // The clock starts after the passphrase.
  const expiresAt = new Date(Date.now() + durationMs).toISOString();
  const granted = { version: 1, id: newId("grant"), name, ...terms, expiresAt } satisfies Grant;
  const signed = await signer.sign("grant", granted);
  if (!(await verifySigned(ledger, "grant", signed)))
    throw new Refused(`Key ${signer.keyId} is not enrolled here, so nothing was granted. "belay keys add" enrols one.`);
  await ledger.saveGrant(granted, signed, signer.keyId);
  report(options, granted, () => grantTable([{ ...granted, used: 0, state: "in force" }]));
}

export const command = new BelayCommand("grant")
  .arguments("<name>")
  .description("sign a standing grant of a capability")
  .option("--run <id>", "the run that gets it")
  .option("--role <role>", "every run that was started with this role")
  .option("--scope <glob>", "what it may be used on; can be repeated", collect)
  .option("--uses <count>", "how often each run may use it")
  .option("--for <duration>", "how long it lasts", "5m")
  .examples("grant git.push.protected --run RUN --scope origin:main --uses 1 --for 10m")
  .runs(grant);
