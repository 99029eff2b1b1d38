import { execFile } from "node:child_process";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { openLedger } from "../../../ledger/ledger.ts";
import { commandLine } from "../../cli/belay.ts";
import { createHostedDatabase } from "../../support/database.ts";
import { scratchFolder } from "../../support/folder.ts";
import { approver, git, repositoryIn, SECRET, startBroker } from "./scene.ts";

const ROOT = fileURLToPath(new URL("../../..", import.meta.url));

test("a person grants to a role, and an agent that never holds the secret pushes once", async () => {
  await using database = await createHostedDatabase();
  const secrets = { GIT_TOKEN: SECRET, COPIED: `Bearer ${SECRET}` };
  const belay = commandLine({ BELAY_BACKEND_URL: database.owner.url, BELAY_EXEC_DELAY: "50ms", ...secrets });
  const ledger = await openLedger(belay.home);
  onTestFinished(() => ledger.close());
  belay.env.BELAY_AUTHORITY_KEY = (await approver(ledger)).keyFile;
  const project = scratchFolder();
  const bare = repositoryIn(project);

  const terms = ["--role", "releaser", "--scope", "origin:main", "--uses", "1"];
  const { id } = await belay.json("grant", "git.push.protected", ...terms);
  const push = [join(ROOT, "dist/cli/main.js"), "exec", "git.push.protected", "--", "git", "push", "origin", "main"];
  const agent = `
    const push = () => child_process.spawnSync(process.execPath, ${JSON.stringify(push)}, { cwd: ${JSON.stringify(project)} });
    console.log(JSON.stringify({ env: process.env, statuses: [push().status, push().status] }))`;
  const { stdout, stderr, status } = await belay.run(
    "protect",
    "--role",
    "releaser",
    "--",
    process.execPath,
    "-e",
    agent,
  );
  expect([status, JSON.parse(stdout).statuses], stderr).toEqual([3, [0, 3]]);
  expect(stdout + stderr).not.toContain(SECRET);
  expect(git(bare, "rev-parse", "main")).toBe(git(project, "rev-parse", "main"));

  expect(await belay.json("grants")).toMatchObject([{ id, role: "releaser", used: 1 }]);
  await belay.json("grants", "revoke", id);
  expect(await ledger.isGrantRevoked(id)).toBe(true);
});

test("belay cancel stops what is waiting", async () => {
  const { home, cwd, exec, grant } = await startBroker({}, { BELAY_EXEC_DELAY: "10m" });
  repositoryIn(cwd);
  await grant("git.push.protected");
  const onWaiting = () => commandLine({ BELAY_HOME: home }).json("cancel");
  await expect(exec("git.push.protected", ["git", "push", "origin", "main"], { onWaiting })).rejects.toThrow(
    "cancelled",
  );
});

test("a framework's guard throws on a guarded command unless it holds a valid token", async () => {
  const { url, grant } = await startBroker();
  await grant("git.push.protected");
  const framework = `
    import { assertCapabilityForCommand, capabilityForCommand, obtainCapability } from "belay";
    const push = ["push", "origin", "main"];
    function outcome(args, options) {
      try { return assertCapabilityForCommand("git", args, options) ?? "passes" } catch (error) { return error.message }
    }
    const before = [outcome(["status"]), outcome(push)];
    const { name, context } = capabilityForCommand("git", push);
    const { token } = await obtainCapability(name, context);
    const after = [outcome(["-c", "core.sshCommand=x", ...push]), outcome(push), outcome(push, { token })];
    console.log(JSON.stringify([...before, ...after]));`;
  const words = ["--input-type=module", "-e", framework];
  const { stdout } = await promisify(execFile)(process.execPath, words, { cwd: ROOT, env: { BELAY_GATEWAY_URL: url } });
  expect(JSON.parse(stdout)).toEqual([
    "passes",
    expect.stringContaining("needs a token of git.push.protected"),
    expect.stringContaining("-c is not allowed"),
    "passes",
    expect.stringContaining("already been used"),
  ]);
});
