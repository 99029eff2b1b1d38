import { setTimeout as sleep } from "node:timers/promises";
import { printable } from "../../../base/text.ts";
import { BelayCommand } from "../../command.ts";
import type { GlobalOptions } from "../../global-options.ts";
import { print, report } from "../../output.ts";
import { type Picture, pictureOf, watchLines } from "../../views/watch.ts";
import { Workspace } from "../../workspace.ts";

const REFRESH_MS = 1000;
/** The alternate screen, with no cursor and no wrapping: the terminal cuts long lines, as it alone knows their width. */
const [ENTER, LEAVE] = ["\x1b[?1049h\x1b[?25l\x1b[?7l", "\x1b[?7h\x1b[?25h\x1b[?1049l"];

/** From then on a gateway keeps the ledger current, so the database is not kept open. */
async function catchUp(options: GlobalOptions): Promise<void> {
  await using workspace = new Workspace(options);
  if (!workspace.hasDatabase && !workspace.hasLedger) throw workspace.noBackend();
  await workspace.freshLedger();
}

async function watch(options: GlobalOptions & { once?: boolean }): Promise<void> {
  await using workspace = new Workspace(options);
  await catchUp(options);
  const ledger = await workspace.ledger();
  const lines = (picture: Picture, height?: number) => watchLines(picture, workspace.commandLine(""), height);
  if (options.once) {
    const picture = await pictureOf(ledger);
    return report(options, picture, () => lines(picture));
  }

  const { stdout } = process;
  const stop = new AbortController();
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.once(signal, () => stop.abort());
  stdout.once("error", () => stop.abort());
  const isScreen = stdout.isTTY && !options.json;
  if (isScreen) {
    stdout.write(ENTER);
    workspace.defer(() => void stdout.write(LEAVE));
  }
  for (let shown = ""; !stop.signal.aborted;) {
    const picture = await pictureOf(ledger);
    const json = JSON.stringify(picture);
    if (isScreen) stdout.write(`\x1b[H\x1b[2K${lines(picture, stdout.rows || 24).join("\n\x1b[2K")}\x1b[J`);
    else if (json !== shown) print(options.json ? [printable(json)] : [...lines(picture), ""]);
    shown = json;
    await sleep(REFRESH_MS, undefined, { signal: stop.signal }).catch(() => {});
  }
}

export const command = new BelayCommand("watch")
  .description("show runs, approvals and actions as they happen")
  .option("--once", "print the picture once, and end")
  .examples("watch")
  .runs(watch);
