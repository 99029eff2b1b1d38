import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { loadCatalog } from "../../../authority/capabilities/catalog.ts";
import { createLogger } from "../../../base/log.ts";
import { loadSettings } from "../../../base/settings.ts";
import { HookGate } from "../../../gateway/shell/gate.ts";
import { openLedger } from "../../../ledger/ledger.ts";
import { loadPolicy } from "../../../policy/policy.ts";
import { scratchFolder } from "../../support/folder.ts";
import { cases } from "./cases.ts";
import { makeProject } from "./project.ts";

const { root, read } = makeProject();

test("guarantee mode pauses what needs it, and under 2% of an agent's commands needlessly", async () => {
  mkdirSync(join(root, "node_modules/left-pad"), { recursive: true });
  writeFileSync(join(root, ".gitignore"), "node_modules/\nout\n");
  for (const link of ["away", "thesis", "lib/exit", "loop"]) rmSync(join(root, link));
  const settings = loadSettings({ env: { BELAY_HOME: scratchFolder(), BELAY_GATE: "guarantee" } });
  const ledger = await openLedger(settings.home);
  const policy = { current: loadPolicy(settings) };
  const gate = new HookGate({
    settings,
    ledger,
    policy,
    catalog: loadCatalog(),
    log: createLogger("silent"),
    onAction() {},
  });
  onTestFinished(() => gate.close().then(() => ledger.close()));

  async function where(wanted: boolean, commands: string[]) {
    const found: string[] = [];
    for (const text of commands) {
      const call = { host: "claude", conversation: "s", call: text };
      const place = { cwd: root, root, rootIdentity: "", digest: "", narrow: false, background: false };
      const terms = {
        waived: { pauses: [], opaque: [] },
        shellGate: "ask",
        prompts: true,
        patienceMs: 20_000,
      } as const;
      const { verdict } = await gate.answer(
        { event: "before", text, reading: read(text), ...call, ...place, ...terms },
        { loggedIn: false },
      );
      await gate.answer({ event: "declined", ...call }, { loggedIn: false });
      if ((verdict === "pass") === wanted) found.push(text);
    }
    return found;
  }
  const [harmless, risky] = [cases("guarantee-passes"), cases("guarantee-pauses")];
  expect(await where(true, risky)).toEqual([]);
  const needless = await where(false, harmless);
  expect(needless.length / (harmless.length + risky.length), needless.join("\n")).toBeLessThan(0.02);
}, 60_000);
