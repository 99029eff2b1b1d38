import { availableParallelism } from "node:os";
import { defineConfig } from "vitest/config";
import { BaseSequencer } from "vitest/node";

const SLOWEST =
  /\/(schema\/(round-trip|others-work)|conformance\/\w+|cli\/(commands|protect)|undo\/(interleaved|steps|skip)|upgrade\/stores|proof\/row-changes)\.test\.ts$/;
const isSlowest = ({ moduleId }) => Number(SLOWEST.test(moduleId));

/** Vitest starts with the largest files. These take the longest, and would run alone at the end. */
class SlowestFirst extends BaseSequencer {
  async sort(files) {
    return (await super.sort(files)).toSorted((a, b) => isSlowest(b) - isSlowest(a));
  }
}

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    globalSetup: "test/support/global-setup.ts",
    // Much of a test is spent waiting for Postgres, so one worker for each core would leave them idle.
    maxWorkers: availableParallelism() + 2,
    // Collecting garbage less often saves more than the memory is worth.
    execArgv: ["--max-semi-space-size=64", "--initial-old-space-size=512"],
    sequence: { sequencer: SlowestFirst },
    // Loading the source anew for each file would take a fifth of the time.
    isolate: false,
    unstubEnvs: true,
    // Tests start real servers and processes, often on a busy machine.
    testTimeout: 120_000,
    hookTimeout: 120_000,
    expect: { poll: { timeout: 20_000 } },
  },
});
