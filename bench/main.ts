import { existsSync } from "node:fs";
import { availableParallelism, cpus, totalmem } from "node:os";
import { resolve } from "node:path";
import { Argument, Command, InvalidArgumentError } from "commander";
import { messageOf } from "../base/errors.ts";
import { Cleanup } from "../cli/cleanup.ts";
import { print, warn } from "../cli/output.ts";
import { bulk } from "./parts/bulk.ts";
import { capacity } from "./parts/capacity.ts";
import { consolePages } from "./parts/console.ts";
import { hook } from "./parts/hook.ts";
import { impact } from "./parts/impact.ts";
import { installed } from "./parts/installed.ts";
import { largeStatements } from "./parts/large-statements.ts";
import { latency } from "./parts/latency.ts";
import { lookups } from "./parts/lookups.ts";
import { mcp } from "./parts/mcp.ts";
import { objects } from "./parts/objects.ts";
import { reads } from "./parts/reads.ts";
import { revert } from "./parts/revert.ts";
import { schema } from "./parts/schema.ts";
import { snapshot } from "./parts/snapshot.ts";
import { streams } from "./parts/streams.ts";
import { tables } from "./parts/tables.ts";
import { triggers } from "./parts/triggers.ts";
import { undoRows } from "./parts/undo-rows.ts";
import { undoTransactions } from "./parts/undo-transactions.ts";
import { wal } from "./parts/wal.ts";
import { writes } from "./parts/writes.ts";
import { Rig } from "./rig.ts";
import type { Options, Part } from "./rounds.ts";

const PARTS: Record<string, Part> = {
  reads,
  writes,
  triggers,
  latency,
  wal,
  installed,
  bulk,
  revert,
  streams,
  tables,
  "undo-rows": undoRows,
  "undo-transactions": undoTransactions,
  impact,
  schema,
  objects,
  lookups,
  snapshot,
  hook,
  mcp,
  capacity,
  "large-statements": largeStatements,
  console: consolePages,
};

function wholeNumber(text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError("Give a whole number above zero.");
  return Number(text);
}

function builtCheckout(folder: string): string {
  const main = resolve(process.env.INIT_CWD ?? "", folder, "dist/cli/main.js");
  if (!existsSync(main)) throw new InvalidArgumentError(`There is no ${main}. Run "npm ci" in that folder.`);
  return main;
}

const command = new Command("npm run bench --")
  .addArgument(new Argument("[parts...]", "all of them by default").choices(Object.keys(PARTS)))
  .option("--rounds <n>", "how often each pgbench or S3 case is measured", wholeNumber, 3)
  .option("--undo-rounds <n>", "how often each undo is measured", wholeNumber, 1)
  .option("--seconds <n>", "the length of one timed measurement", wholeNumber, 5)
  .option("--shrink <n>", "divide the sizes of the data by this", wholeNumber, 1)
  .option(
    "--against <folder>",
    "another built checkout, whose rates `writes` and `triggers` compare with",
    builtCheckout,
  )
  .parse();

async function runParts(names: string[], options: Options): Promise<void> {
  await using cleanup = new Cleanup();
  for (const signal of ["SIGINT", "SIGTERM"])
    process.on(signal, () => void cleanup[Symbol.asyncDispose]().then(() => process.exit(130)));
  const rig = await Rig.start(cleanup);
  print([
    `${availableParallelism()} × ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GB`,
    `Postgres ${await rig.value("postgres", "show server_version")}, Node ${process.version}`,
    `Medians of ${options.rounds} for pgbench and S3, and of ${options.undoRounds} for undo`,
  ]);
  for (const [name, part] of Object.entries(PARTS))
    if (names.length === 0 || names.includes(name)) print(["", ...(await part(rig, options))]);
}

await runParts(command.args, command.opts<Options>()).catch((error: unknown) => {
  warn(messageOf(error));
  process.exitCode = 1;
});
