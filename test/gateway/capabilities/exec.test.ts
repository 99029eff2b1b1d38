import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import fc from "fast-check";
import { expect, test } from "vitest";
import { redact } from "../../../gateway/capabilities/redact.ts";
import { scratchFile, scratchFolder } from "../../support/folder.ts";
import { program, SECRET, startBroker } from "./scene.ts";

const DEPLOY = `
  require("fs").writeFileSync("deployed", process.env.DEPLOY_KEY);
  console.log(JSON.stringify({ args: process.argv.slice(2), env: process.env }));
  console.error(btoa("user:" + process.env.DEPLOY_KEY));
  process.exitCode = 7;`;

async function deployment(env = {}, source = DEPLOY) {
  const tools = scratchFolder();
  program(tools, "deploy", source);
  const capabilities = { ship: { commands: ["deploy **"], secrets: ["DEPLOY_KEY"] } };
  const scene = await startBroker(capabilities, { PATH: tools, DEPLOY_KEY: SECRET, UNRELATED: "private", ...env });
  const { id } = await scene.grant("ship");
  const ship = (options = {}, ...args) => scene.exec("ship", ["deploy", ...args], options);
  return { ...scene, id, ship, hasRun: () => existsSync(join(scene.cwd, "deployed")) };
}

test("the command gets the secret and no shell, and the agent gets neither the secret nor a say in its variables", async () => {
  const { ship, ledger, run, onDisk } = await deployment();
  const { stdout, stderr, exitStatus } = await ship({ env: { NODE_OPTIONS: "--inspect" } }, "$HOME; *");
  const { args, env } = JSON.parse(stdout);
  expect([exitStatus, args, env.DEPLOY_KEY]).toEqual([7, ["$HOME; *"], "[secret]"]);
  expect(Object.keys(env).toSorted()).toEqual(["CI", "DEPLOY_KEY", "HOME", "PATH", "TMPDIR"]);
  expect(stderr).toContain("[secret]");
  expect(onDisk()).not.toContain(SECRET);
  expect(await ledger.actions(run)).toMatchObject([
    { status: "committed", score: 0, statements: ["deploy '$HOME; *'"] },
  ]);

  const entries = await Readable.from(ledger.entries()).toArray();
  const kinds = entries.map(({ kind }) => kind).slice(-6);
  expect(kinds).toEqual(["grant", "use", "redemption", "verdict", "execution", "exit"]);
  expect(JSON.stringify(entries)).not.toContain("$HOME");
});

test("a program that the agent put on the gateway's PATH, or names by path, does not run", async () => {
  const [project, tools] = [scratchFolder(), scratchFolder()];
  program(tools, "deploy", `console.log("real")`);
  program(project, "deploy", `console.log("planted")`);
  program(join(project, "bin"), "deploy", `console.log("planted")`);
  const { ship, exec } = await deployment({ PATH: [".", "", join(project, "bin"), tools].join(delimiter) });
  expect((await ship({ cwd: project })).stdout).toBe("real\n");
  await expect(exec("ship", ["./deploy"], { cwd: project })).rejects.toThrow("finds the program itself");
  await expect(exec("ship", ["env"])).rejects.toThrow("not a command that ship covers");
  await expect(ship({}, "--config=x")).rejects.toThrow("no other options");
});

test("a person can cancel during the pause", async () => {
  const { ship, ledger, run, hasRun } = await deployment({ BELAY_EXEC_DELAY: "10m" });
  await expect(ship({ onWaiting: (id) => ledger.cancelCountdowns(id) })).rejects.toThrow("a person cancelled it");
  expect([hasRun(), await ledger.actions(run)]).toMatchObject([false, [{ status: "blocked" }]]);
});

test("a freeze or a revocation counts before the pause and after it", async () => {
  const { ship, ledger, id, hasRun } = await deployment();
  const finish = ledger.finishCountdown.bind(ledger);
  const duringPause = (act) => (ledger.finishCountdown = (countdown) => act().then(() => finish(countdown)));
  duringPause(() => ledger.freeze());
  await expect(ship()).rejects.toThrow("frozen");
  await expect(ship()).rejects.toThrow("frozen");
  expect(await ledger.grantUses(id)).toBe(1);

  await ledger.endFreeze((await ledger.currentFreeze()).id);
  duringPause(() => ledger.revokeGrant(id));
  await expect(ship()).rejects.toThrow("no grant of ship");
  expect(hasRun()).toBe(false);
});

test("a grant lifts a hold, but not a block or a rule that wants two people", async () => {
  const ruled = (rule) => ({
    BELAY_POLICY_FILE: scratchFile(
      "policy.json",
      JSON.stringify({ rules: [{ id: "r", match: { tool: "shell" }, ...rule }] }),
    ),
  });
  const shipUnder = async (env) => (await deployment(env)).ship();
  expect(await shipUnder({ BELAY_GATE: "guarantee" })).toMatchObject({ exitStatus: 7 });
  await expect(shipUnder(ruled({ verdict: "block" }))).rejects.toThrow("rule r");
  await expect(shipUnder(ruled({ verdict: "require_approval", approvers: 2 }))).rejects.toThrow("more signatures");
});

test("a missing secret costs no use", async () => {
  const { ship, ledger, id } = await deployment({ DEPLOY_KEY: "" });
  await expect(ship()).rejects.toThrow("ship needs DEPLOY_KEY");
  expect(await ledger.grantUses(id)).toBe(0);
});

test("what the command leaves running ends with it", async () => {
  const lingering = `require("child_process").spawn(process.execPath, ["-e", "setTimeout(() => {}, 2e5)"], { stdio: "inherit" }).unref()`;
  expect(await (await deployment({}, lingering)).ship()).toMatchObject({ exitStatus: 0 });
});

test("a secret is masked however the output is cut into chunks", async () => {
  const output = Buffer.from(`é ${SECRET}${SECRET} s3c ${encodeURIComponent(SECRET)} s3cret`);
  const property = fc.asyncProperty(fc.array(fc.nat(output.length)), async (places) => {
    const cuts = [0, ...places.toSorted((a, b) => a - b)];
    const chunks = cuts.map((cut, at) => output.subarray(cut, cuts[at + 1]));
    expect(await text(redact(Readable.from(chunks), [SECRET]))).toBe("é [secret][secret] s3c [secret] s3cret");
  });
  await fc.assert(property, { seed: 5 });
});
