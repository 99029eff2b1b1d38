import { Command, Option } from "commander";
import { addPluginCommands } from "./agent-tools/commands.ts";
import { packageVersion } from "./agent-tools/package.ts";
import { addApprovalCommands, addKeyCommands } from "./approval-commands.ts";
import { addCapabilityCommands, addLedgerCommands } from "./capability-commands.ts";
import { addFenceCommands } from "./fence-commands.ts";
import { addHookCommands } from "./hook/commands.ts";
import { lazily } from "./lazily.ts";
import { collect } from "./repeated-option.ts";
import { addMachineCommands } from "./machine-commands.ts";
import { addManifestCommands } from "./manifest-commands.ts";
import { addMcpCommands } from "./mcp-commands.ts";
import { parseTime } from "./time.ts";

const since = (what: string) =>
  new Option("--since <time>", `${what}: 10m, 14:30, 2030-01-31T14:30`).argParser(parseTime);
const yes = () => new Option("-y, --yes", "do not ask first");

export const program = new Command("belay")
  .description("A gateway that lets AI agents change only what it can take back.")
  .version(packageVersion(), "-V, --version", "print the version")
  .option("--json", "print JSON")
  .option("--config <file>", "load settings from a dotenv file")
  .configureHelp({ showGlobalOptions: true })
  .exitOverride();

program
  .command("demo")
  .description("watch a careless agent, and its undo, on a sample shop; it takes a minute")
  .option("--fast", "leave out the pauses, as happens off a terminal")
  .action(lazily(() => import("./commands/setup/demo.ts"), "demo"));

program
  .command("protect")
  .description("start the gateway; with a command, run that as a new run")
  .usage("[options] [-- command...]")
  .argument("[command...]")
  .option("--backend-ref <variable>", "the name of the variable that holds the backend URL")
  .option("--role <role>", "the role of the command's run, for grants")
  .option("--guarantee", "commit only what has been proved undoable")
  .option("--local", "if no backend is set, start a private Postgres with a sample shop")
  .option("--sandbox", "confine the command to its working directory and the gateway")
  .option("--allow-host <host>", "a host that the sandbox may reach; can be repeated", collect)
  .option("--writable <path>", "a further path that the sandbox may write to; can be repeated", collect)
  .option("--hide <path>", "a further path that the sandbox must not see; can be repeated", collect)
  .action(lazily(() => import("./commands/setup/protect.ts"), "protect"));

const run = program.command("run").description("start, stop or revoke a run");
run
  .command("start")
  .description("print the variables that connect an agent as a new run")
  .option("--name <name>", "a name to know it by")
  .option("--role <role>", "gives it the grants that are made out to this role")
  .option("--parent <id>", "the run of the agent that started this one")
  .action(lazily(() => import("./commands/runs/run.ts"), "start"));
run
  .command("stop <id>")
  .description("close the connections of a run and its descendants")
  .action(lazily(() => import("./commands/runs/run.ts"), "stop"));
run
  .command("revoke <id>")
  .description("withdraw the credentials of a run and its descendants")
  .action(lazily(() => import("./commands/runs/run.ts"), "revoke"));

program
  .command("runs")
  .description("list the runs")
  .action(lazily(() => import("./commands/runs/runs.ts"), "runs"));

program
  .command("watch")
  .description("show runs, approvals and actions as they happen")
  .option("--once", "print the picture once, and end")
  .action(lazily(() => import("./commands/runs/watch.ts"), "watch"));

program
  .command("console")
  .description("print a link that opens the running gateway's console")
  .action(lazily(() => import("./commands/setup/console.ts"), "link"));

program
  .command("show <id>")
  .description("show a run or one action, with its proof")
  .option("--rows", "also show the rows that changed")
  .action(lazily(() => import("./commands/runs/show.ts"), "show"));

program
  .command("log")
  .description("find actions by table, row and time")
  .option("--table <table>", "with or without its schema")
  .option("--key <key>", "a row's key: 42, or order_id=42,line=1")
  .addOption(since("only from this time on"))
  .action(lazily(() => import("./commands/runs/log.ts"), "log"));

for (const [direction, description] of [
  ["undo", "take back a run, a manifest or one action"],
  ["redo", "take back the undo of a run, a manifest or one action"],
] as const) {
  program
    .command(`${direction} <id>`)
    .description(description)
    .addOption(since("only the actions from this time on"))
    .option("--dry-run", "show the plan and change nothing")
    .addOption(yes())
    .addOption(
      new Option("--on-conflict <choice>", "what to do with rows that were changed since")
        .choices(["abort", "skip", "overwrite"])
        .default("abort"),
    )
    .action(lazily(() => import("./commands/undo/undo.ts"), direction));
}

program
  .command("forget <run>")
  .description("erase a run's images and statements, after which it cannot be undone")
  .addOption(yes())
  .action(lazily(() => import("./commands/undo/forget.ts"), "forget"));

program
  .command("monitor")
  .description("check whether each run can still be undone")
  .requiredOption("--once", "check once; `protect` keeps checking")
  .action(lazily(() => import("./commands/undo/monitor.ts"), "monitor"));

program
  .command("explain <sql>")
  .description("give the band, score, rules and verdict of SQL without executing it")
  .action(lazily(() => import("./commands/runs/explain.ts"), "explain"));

addApprovalCommands(program);
addKeyCommands(program);
addCapabilityCommands(program);
addLedgerCommands(program);
addFenceCommands(program);
addManifestCommands(program);
addMachineCommands(program);
addHookCommands(program);
addMcpCommands(program);
addPluginCommands(program);

program
  .command("doctor")
  .description("say what is and is not protected, and how to mend it")
  .action(lazily(() => import("./commands/setup/doctor.ts"), "doctor"));

program
  .command("install")
  .description("install capture in the database, as `protect` does")
  .option("--print-sql", "print the SQL for review, and run nothing")
  .option("--allow-publication <name>", "install though it will publish Belay's tables; can be repeated", collect)
  .action(lazily(() => import("./commands/setup/install.ts"), "install"));

program
  .command("uninstall")
  .description("remove everything of Belay's from the database, images included")
  .addOption(yes())
  .action(lazily(() => import("./commands/setup/install.ts"), "uninstall"));
