#!/usr/bin/env node
import { loadHook, requireBundle } from "./bundle.ts";
import type * as CommandLine from "./command-line.ts";

const [command, host, ...rest] = process.argv.slice(2);
const isPlain = rest.length === 0 || (rest.length === 2 && rest[0] === "--config");

// A hook runs twice for each tool call, so it does not wait for the other commands to load.
const hook = command === "hook" && isPlain ? loadHook() : undefined;
if (hook?.isHost(host)) await hook.runHook(host, rest[1]);
else await (requireBundle("./command-line.cjs") as typeof CommandLine).runCommandLine();
