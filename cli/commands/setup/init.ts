import { rmSync } from "node:fs";
import { Option } from "commander";
import { askUnseen } from "../../../base/ask-unseen.ts";
import { describeBackend, parseBackendUrl } from "../../../base/backend.ts";
import { UsageError } from "../../../base/errors.ts";
import { printable, shellWord } from "../../../base/text.ts";
import { Variables } from "../../../base/variables.ts";
import { sentenceOf } from "../../../capture/postgres/install/diagnosis.ts";
import { BelayCommand, yesOption } from "../../command.ts";
import type { GlobalOptions } from "../../global-options.ts";
import { HOST_NAMES, type HostName } from "../../hook/hosts/index.ts";
import { addHook } from "../../hook/install.ts";
import { homeFor } from "../../init/home.ts";
import { lesserRoleSql } from "../../init/lesser-role.ts";
import { writeSettingsFile } from "../../init/settings-file.ts";
import { runTrial } from "../../init/trial.ts";
import { commandLine, indent, report, warn } from "../../output.ts";
import { canAsk, choose } from "../../prompt.ts";
import { referencedUrl } from "../../protect/settings.ts";
import { Workspace } from "../../workspace.ts";

interface InitOptions extends GlobalOptions {
  file: string;
  mode: string;
  backendRef?: string;
  hook?: HostName;
  yes?: boolean;
}

const mayAsk = ({ yes, json }: InitOptions): boolean => canAsk() && !yes && !json;

async function backendFrom(options: InitOptions, variables: Variables, given: string | undefined) {
  const { backendRef } = options;
  if (backendRef !== undefined) {
    if (given !== undefined) throw new UsageError("Give the URL or --backend-ref, not both.");
    return { url: referencedUrl(variables, backendRef), backend: { variable: backendRef } };
  }
  const known = given ?? variables.setting("BACKEND_URL")?.value;
  const question = "The database's URL, as its owner (not shown, since it has the password): ";
  const url = (known ?? (mayAsk(options) ? await askUnseen(question) : ""))?.trim();
  if (!url) throw new UsageError("Give the database's URL, or name the variable that holds it with --backend-ref.");
  parseBackendUrl(url, "The URL");
  return { url, backend: { url } };
}

/** From here on it goes by the file, which shows that the file works. */
async function setUp(file: string) {
  await using workspace = new Workspace({ config: file });
  const database = await workspace.database();
  const warnings = await database.install();
  for (const warning of warnings) warn(sentenceOf(warning));
  const trial = await runTrial(file, database);
  return { database: describeBackend(database.backend), warnings, trial, roleSql: await lesserRoleSql(database) };
}

const roleLines = (roleSql: string[], file: string) => [
  "",
  "Agents that run no migrations are safer with a lesser role. To make one, have a role that may create roles run:",
  ...indent(roleSql.map(printable)),
  `Then, in ${file}, rename BELAY_BACKEND_URL to BELAY_ADMIN_URL, and give BELAY_BACKEND_URL the new login.`,
];

async function init(options: InitOptions, given: string | undefined): Promise<void> {
  const { file, mode } = options;
  const variables = new Variables(process.env, options.config);
  const { url, backend } = await backendFrom(options, variables, given);
  const { home, takenBy } = homeFor(url, variables);
  writeSettingsFile(file, { backend, mode, home }, variables);
  const outcome = await setUp(file).catch((error: unknown) => {
    rmSync(file);
    throw error;
  });
  const question = "Which coding agent's shell and file tools should Belay guard in this folder? Enter skips this.";
  const host = options.hook ?? (mayAsk(options) ? await choose(question, HOST_NAMES) : undefined);
  const hook = host && addHook({ config: file, project: true }, host);

  const { database, trial, roleSql } = outcome;
  const name = printable(file);
  const belay = (words: string, rest = "") => printable(commandLine(`${words} --config ${shellWord(file)}${rest}`));
  report(options, { file, mode, home: home ?? null, ...outcome, hook: hook?.result ?? null }, () => [
    `Capture is installed in ${printable(database)}.`,
    `Wrote ${name}, in ${mode} mode. Keep it from agents, and out of version control.`,
    ...(takenBy
      ? [
          printable(
            `Belay's home serves ${takenBy}, so this database has its own: ${home}. Give every command the file.`,
          ),
        ]
      : []),
    ...(hook?.lines ?? [`To guard the shell of ${HOST_NAMES.join(", ")} too: ${belay("hook install HOST")}`]),
    ...(roleSql.length > 0 ? roleLines(roleSql, name) : []),
    "",
    `Run ${trial.run} tried it on ${trial.table}, a table of its own that is gone again:`,
    ...indent([`a write through the gateway left "${trial.written}"`, `its undo left "${trial.restored}"`]),
    "",
    `To start an agent:         ${belay("protect", " -- COMMAND")}`,
    `To see what is protected:  ${belay("doctor")}`,
  ]);
}

export const command = new BelayCommand("init")
  .description("set up for a database: check it, install capture, write a settings file, try a write and its undo")
  .argument("[url]", "the database's URL, as the tables' owner; by default BELAY_BACKEND_URL")
  .option("--backend-ref <variable>", "the variable that holds the URL; the file then names it, and has no password")
  .option("--file <path>", "the settings file to write", "belay.env")
  .addOption(new Option("--mode <mode>", "the file's BELAY_GATE").choices(["guarantee", "advise"]).default("guarantee"))
  .addOption(new Option("--hook <host>", "also install the hook, for this folder").choices(HOST_NAMES))
  .addOption(yesOption())
  .examples("init postgresql://app:secret@db.example.com/shop", "init --backend-ref DATABASE_URL --hook claude --yes")
  .runs(init);
