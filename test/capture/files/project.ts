import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { newId } from "../../../base/ids.ts";
import { loadSettings } from "../../../base/settings.ts";
import { removeTree } from "../../../capture/files/write.ts";
import { PendingAction } from "../../../capture/journal/pending.ts";
import { type CheckpointRequest, Checkpoints } from "../../../capture/files/project/checkpoints.ts";
import { openResources } from "../../../capture/registry.ts";
import { openLedger } from "../../../ledger/ledger.ts";
import { assess } from "../../../oracle/assess.ts";
import { applyUndo, planUndo } from "../../../recovery/undo.ts";

const RECORD = { entry: "shell", status: "pending", images: "kept", verdict: "allow", approval: null } as const;
const GIT = { GIT_CONFIG_GLOBAL: "/dev/null", GIT_CONFIG_NOSYSTEM: "1" };
for (const who of ["AUTHOR", "COMMITTER"])
  Object.assign(GIT, { [`GIT_${who}_NAME`]: "A", [`GIT_${who}_EMAIL`]: "a@example.com" });

/** Every entry's type, mode and content, and which are one file. Written without any of the code under test. */
export function treeOf(root, { skip = [".git"] } = {}) {
  const tree = {};
  const inodes = new Map();
  function visit(path: Buffer, name: string) {
    const stats = fs.lstatSync(path, { throwIfNoEntry: false });
    if (!stats) return;
    tree[name] = stats.mode.toString(8);
    if (stats.isSymbolicLink()) tree[name] += ` -> ${fs.readlinkSync(path, "latin1")}`;
    if (stats.isFile()) {
      inodes.set(stats.ino, inodes.get(stats.ino) ?? name);
      tree[name] += ` ${fs.readFileSync(path, "latin1")} as ${inodes.get(stats.ino)}`;
    }
    if (!stats.isDirectory()) return;
    for (const child of fs.readdirSync(path, "latin1").toSorted())
      if (!skip.includes(child)) visit(Buffer.concat([path, Buffer.from(`/${child}`, "latin1")]), `${name}/${child}`);
  }
  visit(Buffer.from(root), ".");
  return tree;
}

/** A project and a home, in a folder of the test's own. Scripts run in the project, and touch only that folder. */
export async function startProject(setup = "", choices = {}) {
  const base = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "belay-test-")));
  const [root, home] = [join(base, "project"), join(base, "home")];
  fs.mkdirSync(root);
  const ledger = await openLedger(home);
  const settings = { maxImageBytes: 2 ** 30, retentionMs: 86_400e3, ...choices };
  const checkpoints = new Checkpoints({ home, ledger, settings });
  const journal = openResources({ ledger, settings: loadSettings({ env: { BELAY_HOME: home } }) });
  onTestFinished(async () => {
    await Promise.all([checkpoints.close(), journal.close(), ledger.close()]);
    removeTree(base);
  });
  const env = { PATH: process.env.PATH, HOME: base, ...GIT };
  const sh = (script, cwd = root) =>
    execFileSync("bash", ["-ec", script], { cwd, env, encoding: "utf8", stdio: "pipe" });
  if (setup) sh(setup);

  async function newRun() {
    const { id: run } = (await ledger.startRun()).run;
    async function begin(request: Partial<CheckpointRequest> & Record<string, unknown> = {}) {
      const action = newId("act");
      const taken = await checkpoints.take({ action, root, opaque: !request.touches, ...request });
      const { hazards, proof } = taken.evidence;
      const rated = { ...assess(taken.evidence), hazards: [...hazards], proof, grounds: [], rules: [] };
      const record = {
        ...RECORD,
        ...rated,
        id: action,
        run,
        at: new Date().toISOString(),
        expiresAt: new Date(Date.now() + settings.retentionMs).toISOString(),
        statements: [],
        effects: request.effects ?? [],
      };
      await PendingAction.begin(ledger, record, taken.intent);
      return { ...rated, action, taken, finish: () => checkpoints.finish(action) };
    }
    async function act(work, request: Partial<CheckpointRequest> & Record<string, unknown> = {}) {
      const begun = await begin(request);
      await (typeof work === "string" ? sh(work, request.root) : work());
      await begun.finish();
      return { ...(await ledger.action(begun.action)), foreseen: begun };
    }
    const request = (more) => ({ id: run, direction: "undo", onConflict: "abort", ...more });
    return {
      run,
      begin,
      act,
      plan: (more = {}) => planUndo(ledger, journal, request(more)),
      undo: (more = {}) => applyUndo(ledger, journal, request(more)),
      redo: (more = {}) => applyUndo(ledger, journal, request({ direction: "redo", ...more })),
    };
  }
  const read = (name) => fs.readFileSync(join(root, name), "utf8");
  const tree = (options?) => treeOf(root, options);
  return { base, root, home, ledger, journal, checkpoints, sh, read, tree, newRun, ...(await newRun()) };
}

export const APPLIED = { applied: true, conflicts: [] };
export const kindsOf = ({ conflicts }) => conflicts.map(({ kind, key }) => `${kind} ${key?.path}`).toSorted();
