import { execFile } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import fc from "fast-check";
import { expect, test } from "vitest";
import { UsageError } from "../../../base/errors.ts";
import { readMachine } from "../../../recovery/machines/read.ts";
import { PRESETS, Registry } from "../../../recovery/machines/registry.ts";
import { scratchFile, scratchFolder } from "../../support/folder.ts";
import { preset, registryFile } from "./scene.ts";

const CLEAN = readFileSync(join(PRESETS, "sql-commit/RECOVERY.yaml"), "utf8");
const read = (text) => readMachine(scratchFile("RECOVERY.yaml", text));
const asOnWindows = (text) => `\uFEFF${text.replaceAll("\n", "\r\n")}`;

test("every shipped machine is valid, and layout does not change a digest", () => {
  expect(new Set(readdirSync(PRESETS).map((name) => readMachine(join(PRESETS, name)).digest)).size).toBe(6);
  expect(read(asOnWindows(`# a comment\n${CLEAN.replaceAll('"on"', "on")}`)).digest).toBe(read(CLEAN).digest);
  expect(read(CLEAN.replace("1m", "2m")).digest).not.toBe(read(CLEAN).digest);
});

test.each([
  ["agent-recovery/0.2", "agent-recovery/0.3", "spec_version"],
  ["initial: unanswered", "initial: constructor", 'there is no state "constructor"'],
  ["initial: unanswered", "script: run\ninitial: unanswered", "script: unknown key"],
  ["{ target: absent }", "{ target: nowhere }", 'there is no state "nowhere"'],
  ["{ target: absent }", "{ goal: absent }", "goal: unknown key"],
  ["VERIFICATION_FOUND", "found", "must be UPPER_SNAKE"],
  ["capability: run.stop", "capability: run_stop", "joined by dots or hyphens"],
  ["kind: contain", "kind: retry", "retry is allowed only in a retry-safe state"],
  ["- guard: retry.within-attempt-limit\n         ", "-", "has to be the last"],
  ["  done:", "  spare: { classification: closed, type: final }\n  done:", "unreachable"],
  ["    type: final", "    on: { AGAIN: { target: done } }\n    type: final", "a final state takes no events"],
  ["  effect_class", "  tools: [a.b]\n  effect_class", "keys must be unique"],
  ["version: 1.0.0", "version: !!js/function 1.0.0", "Unresolved tag"],
])("%j changed to %j is refused with its line", (from, to, cause) => {
  const line = CLEAN.slice(0, CLEAN.indexOf(from)).split("\n").length;
  const text = CLEAN.replace(from, to);
  for (const saved of [text, asOnWindows(text)])
    expect(() => read(saved)).toThrow(new RegExp(`line ${line}: [^;]*${cause}`));
});

test("bombs, loops and what is no machine are refused", () => {
  const levels = Array.from({ length: 10 }, (_, n) => `l${n + 1}: &l${n + 1} [${`*l${n},`.repeat(9)}]`);
  expect(() => read(`l0: &l0 [x]\n${levels.join("\n")}`)).toThrow("line 2: Excessive alias count");
  expect(() => read("#".repeat(200_000))).toThrow("at most 128 kB");
  for (const text of ["", "states: &a { a: *a }", "[".repeat(50_000), "- ".repeat(50_000), `${CLEAN}---\n${CLEAN}`])
    expect(() => read(text)).toThrow(UsageError);
});

test("any damage gives a machine or a message", () => {
  const damage = fc.tuple(
    fc.nat(CLEAN.length),
    fc.nat(40),
    fc.constantFrom("", "\n", ":", "[", "*a", "&a ", "- ", "~", "\t"),
  );
  const outcomeOf = (text) => {
    try {
      return read(text).digest;
    } catch (error) {
      return error instanceof UsageError ? error.message : "a crash";
    }
  };
  const holds = ([at, length, put]) =>
    /^[\da-f]{64}$|, line \d+: /.test(outcomeOf(CLEAN.slice(0, at) + put + CLEAN.slice(at + length)));
  fc.assert(fc.property(damage, holds), { seed: 8, numRuns: 60 });
});

test("a machine governs nothing until all that it names is registered, as what it is", () => {
  const load = (names) => () => new Registry(registryFile(preset("outgoing-email", "mail.send"), names)).load();
  const tools = { "mail.send": "send_mail" };
  expect(load({})).toThrow(/line \d+: .*the tool "mail.send" is not in the registry/);
  expect(load({ tools })).toThrow('the handler "mail.search-outbox" is not in the registry');
  expect(load({ tools, handlers: { "mail.search-outbox": "run.resume" } })).toThrow("of the kind resume, not verify");
  expect(load({ guards: { "always.true": "true" } })).toThrow("guards.always.true");
  expect(load({ tools, handlers: { "mail.search-outbox": "journal.outcome" } })().get("tool send_mail")?.name).toBe(
    "outgoing-email",
  );
});

test("the command points out foreign names, and refuses them once there is a registry", async () => {
  const validate = (env) =>
    promisify(execFile)(process.execPath, ["dist/cli/main.js", "machine", "validate", join(PRESETS, "deployment")], {
      env: { BELAY_HOME: scratchFolder(), ...env },
    });
  expect((await validate({})).stdout).toMatch(/deployment 1.0.0 is valid[^]*the handler "release.inspect"/);
  await expect(validate({ BELAY_MACHINES_FILE: registryFile(undefined) })).rejects.toMatchObject({
    code: 2,
    stderr: expect.stringContaining("is not in the registry"),
  });
});
