import { Cleanup } from "../../cleanup.ts";
import { BelayCommand } from "../../command.ts";
import { startDemoSample } from "../../demo/sample.ts";
import { Screen } from "../../demo/screen.ts";
import { play } from "../../demo/story.ts";
import type { GlobalOptions } from "../../global-options.ts";
import { commandLine, print, report, warn } from "../../output.ts";

async function demo(options: GlobalOptions & { fast?: boolean }): Promise<number> {
  const interruption = new AbortController();
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) process.on(signal, () => interruption.abort());
  const stream = options.json ? process.stderr : process.stdout;
  const screen = new Screen(stream, stream.isTTY && !options.fast && !options.json, interruption.signal);
  try {
    await using cleanup = new Cleanup();
    print(["Starting a private Postgres with a sample shop. It is removed at the end.", ""], stream);
    const outcome = await play(screen, await startDemoSample(cleanup));
    report(options, outcome, () => [`To play the agent yourself: ${commandLine("protect --local")}`]);
    return 0;
  } catch (error) {
    if (!interruption.signal.aborted) throw error;
    print([""], stream);
    warn("The demo was stopped, and its sample is removed.");
    return 1;
  }
}

export const command = new BelayCommand("demo")
  .description("watch a careless agent, and its undo, on a sample shop; it takes a minute")
  .option("--fast", "leave out the pauses, as happens off a terminal")
  .examples("demo", "demo --fast")
  .runs(demo);
