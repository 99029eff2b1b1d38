import { execFile } from "node:child_process";
import { mkdirSync, mkdtempSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { table } from "../../cli/output.ts";
import { interleave, median, type Part, ratio, whole } from "../rounds.ts";

const FILES = 20_000;
const PER_FOLDER = 20;
const moduleAt = (path: string) => JSON.stringify(new URL(`../../${path}.js`, import.meta.url).href);

/** A new process each time, as a hook is. Without a root it loads and opens all the same, and takes no snapshot. */
const HOOK = `
  import { DEFAULTS } from ${moduleAt("base/settings")};
  import { Checkpoints } from ${moduleAt("capture/files/project/checkpoints")};
  import { openLedger } from ${moduleAt("ledger/ledger")};
  const [home, root] = process.argv.slice(1);
  const checkpoints = new Checkpoints({ home, ledger: await openLedger(home), settings: DEFAULTS });
  if (root) await checkpoints.take({ action: "act_" + process.pid, root, opaque: true });`;

async function elapsedMs(...args: string[]): Promise<number> {
  const started = performance.now();
  await promisify(execFile)(process.execPath, ["--input-type=module", "-e", HOOK, ...args]);
  return performance.now() - started;
}

export const snapshot: Part = async (rig, options) => {
  const base = mkdtempSync(join(rig.folder, "snapshot-"));
  const [home, root] = [join(base, "home"), join(base, "project")];
  const files = Math.ceil(FILES / options.shrink);
  for (let file = 0; file < files; file++) {
    const folder = join(root, `package-${Math.floor(file / 1000)}`, `module-${Math.floor(file / PER_FOLDER)}`);
    if (file % PER_FOLDER === 0) mkdirSync(folder, { recursive: true });
    writeFileSync(join(folder, `file-${file}.ts`), `export const value = ${file};\n`.repeat(150));
  }
  // A file that has only just been written is read again.
  await sleep(100);
  const first = await elapsedMs(home, root);
  const cases = {
    "no snapshot": () => elapsedMs(home),
    "repeat, nothing changed": () => elapsedMs(home, root),
    "repeat, one file changed"() {
      writeFileSync(join(root, "edited"), String(performance.now()));
      return elapsedMs(home, root);
    },
  };
  const times = await interleave(options, Object.values(cases), (measure) => measure());
  const [idle = []] = times;
  const row = (name: string, ms: number[]) => [
    name,
    whole(median(ms)),
    whole(median(ms) - median(idle)),
    ratio(ms, idle),
  ];
  return [
    `A snapshot of ${whole(files)} files, from a new process`,
    ...table(
      ["CASE", "MS", "MS MORE", "× NO SNAPSHOT"],
      [...Object.keys(cases).map((name, at) => row(name, times[at] ?? [])), row("first", [first])],
    ),
  ];
};
