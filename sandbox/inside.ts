// The first program in the sandbox. It opens the ports that lead out, and then runs the command.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { connect, Socket } from "node:net";
import { constants } from "node:os";
import { createInterface } from "node:readline";
import { messageOf } from "../base/errors.ts";
import { printable } from "../base/text.ts";
import type { Address } from "./destinations.ts";
import { BOTH_WAYS, relay } from "./relay.ts";

/** A port in the sandbox, and the Unix socket behind it. */
export interface Bridge extends Address {
  path: string;
}

const [bridges = "[]", program = "", ...words] = process.argv.slice(2);
for (const { host, port, path } of JSON.parse(bridges) as Bridge[])
  await relay({ host, port }, () => connect({ ...BOTH_WAYS, path }));

const belay = new Socket({ fd: 3 }).on("error", () => {});
await new Promise((resolve) => belay.write("ready\n", resolve));
const child = spawn(program, words, { stdio: "inherit" });

// The sandbox has no controlling terminal, so Belay names each signal. A terminal's own go to the whole group.
for (const signal of ["SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP"]) process.on(signal, () => {});
createInterface({ input: belay }).on("line", (signal) => {
  if (signal === "SIGTERM" || signal === "SIGHUP") child.kill(signal);
  else process.kill(0, signal);
});

try {
  await once(child, "exit");
  process.exit(child.signalCode ? 128 + constants.signals[child.signalCode] : (child.exitCode ?? 1));
} catch (error) {
  console.error(printable(`belay: Cannot run ${program} in the sandbox: ${messageOf(error)}`));
  process.exit(1);
}
