import { parseBackendUrl } from "../../../base/backend.ts";
import { otherGateway } from "../../../base/home.ts";
import { counted, shellWord } from "../../../base/text.ts";
import { BelayCommand } from "../../command.ts";
import type { GlobalOptions } from "../../global-options.ts";
import { SHOP } from "../../local/sample.ts";
import { report, warn } from "../../output.ts";
import { furtherEndpoints, RIVAL_AWS_NAMES, runEnvironment } from "../../run-environment.ts";
import { Workspace } from "../../workspace.ts";

async function start(options: GlobalOptions & { name?: string; parent?: string; role?: string }): Promise<void> {
  await using workspace = new Workspace(options);
  const { settings, record, usesSample } = workspace;
  if (!workspace.hasDatabase && !workspace.hasStore) throw workspace.noBackend();
  const database = settings.backendUrl && parseBackendUrl(settings.backendUrl, "BELAY_BACKEND_URL").database;
  const gateway = otherGateway(settings.home);
  if (!gateway) warn('No gateway is running. These credentials work once "belay protect" is.');

  const { run, password } = await (await workspace.ledger()).startRun(options);
  const { host, sqlPort, s3Port, httpPort } = gateway ?? settings;
  const env = runEnvironment(run, password, {
    host,
    sqlPort,
    s3Port: workspace.hasStore ? s3Port : undefined,
    httpPort,
    database: usesSample ? SHOP : database,
    further: furtherEndpoints(settings),
    region: settings.s3?.region,
    tls: record?.tls ?? !!settings.tls,
  });
  report(options, { id: run.id, env }, () => [
    ...("AWS_ENDPOINT_URL" in env ? [`unset ${RIVAL_AWS_NAMES.join(" ")}`] : []),
    ...Object.entries(env).map(([name, value]) => `export ${name}=${shellWord(value)}`),
  ]);
}

const whom = (id: string, runs: string[]) =>
  runs.length > 1 ? `${id} and ${counted(runs.length - 1, "run")} under it` : id;

async function stop(options: GlobalOptions, id: string): Promise<void> {
  await using workspace = new Workspace(options);
  const runs = await (await workspace.ledger()).stopRun(id);
  report(options, { id, runs }, () => [
    `Stopped ${whom(id, runs)}. The gateway closes the connections; the credentials still work.`,
  ]);
}

async function revoke(options: GlobalOptions, id: string): Promise<void> {
  await using workspace = new Workspace(options);
  const runs = await (await workspace.ledger()).revokeRun(id);
  report(options, { id, runs }, () => [`Revoked ${whom(id, runs)}. The work stays, and can still be undone.`]);
}

export const command = new BelayCommand("run").description("start, stop or revoke a run");
command
  .command("start")
  .description("print the variables that connect an agent as a new run")
  .option("--name <name>", "a name to know it by")
  .option("--role <role>", "gives it the grants that are made out to this role")
  .option("--parent <id>", "the run of the agent that started this one")
  .examples("run start --name nightly-cleanup", "run start --parent RUN --json")
  .runs(start);
command
  .command("stop <id>")
  .description("close the connections of a run and its descendants")
  .examples("run stop RUN")
  .runs(stop);
command
  .command("revoke <id>")
  .description("withdraw the credentials of a run and its descendants")
  .examples("run revoke RUN")
  .runs(revoke);
