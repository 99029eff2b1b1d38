import { Failure } from "../base/errors.ts";
import { table } from "../cli/output.ts";
import { startBelay } from "./belay.ts";
import type { Rig } from "./rig.ts";
import { interleave, median, type Options, ratio, secondsOf } from "./rounds.ts";

export interface BulkUpdate {
  /** The database to start each round from. */
  template: string;
  update: string;
  /** A query, and its answers after the update and after the undo. */
  check: [query: string, updated: string, undone: string];
}

/** Times one UPDATE directly, through Belay in guarantee mode, and its undo. */
export async function updateAndUndo(
  rig: Rig,
  options: Options,
  { template, update, check }: BulkUpdate,
): Promise<string[]> {
  const [query, updated, undone] = check;
  async function expectAnswer(url: string, wanted: string): Promise<void> {
    const found = await rig.psql(url, query);
    if (found !== wanted) throw new Failure(`${query} gives ${found}, not ${wanted}`);
  }
  const plain = async (url: string) => [await secondsOf(() => rig.psql(url, update))];
  async function guarded(url: string): Promise<number[]> {
    await using belay = await startBelay(rig, url, "guarantee", { BELAY_GUARD_DEFAULTS: "off" });
    const seconds = await secondsOf(() => rig.psql(belay.url, update));
    await expectAnswer(url, updated);
    const undo = await belay.command("undo", belay.run, "--yes");
    await expectAnswer(url, undone);
    return [seconds, undo.seconds, (await belay.command("undo", belay.run, "--yes")).seconds];
  }

  const [direct = [], through = []] = await interleave(
    { rounds: options.undoRounds },
    [plain, guarded],
    async (measure) => {
      await using database = await rig.database(template);
      return await measure(database.url);
    },
  );
  const base = direct.flat();
  const lines = ["captured and drilled", "its undo", "an undo with nothing to do"].map((name, index) => {
    const times = through.map((round) => round[index] ?? NaN);
    return [name, median(times).toFixed(2), ratio(times, base)];
  });
  return table(["WORK", "SECONDS", "× PLAIN"], [["plain", median(base).toFixed(2), ""], ...lines]);
}
