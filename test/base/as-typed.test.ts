import { homedir } from "node:os";
import { join } from "node:path";
import { expect, test } from "vitest";
import { unknownSettings } from "../../base/setting-names.ts";
import { loadSettings } from "../../base/settings.ts";
import { Variables } from "../../base/variables.ts";
import { scratchFile } from "../support/folder.ts";

const fromFile = (text, env = {}) => loadSettings({ env, configFile: scratchFile("belay.env", text) });
const DAY = 86_400e3;

test.each([
  ["BELAY_RETENTION=7 days", { retentionMs: 7 * DAY }],
  ["BELAY_RETENTION=1 week 12h", { retentionMs: 7.5 * DAY }],
  ["BELAY_MAX_IMAGE_BYTES=2GiB", { maxImageBytes: 2 ** 31 }],
  ["BELAY_MAX_IMAGE_BYTES=500M", { maxImageBytes: 500 * 2 ** 20 }],
  ["BELAY_GUARD_DEFAULTS=false", { guardDefaults: false }],
  ["BELAY_HOME=~/state", { home: join(homedir(), "state") }],
  ["BELAY_HOME=$ROOT/state # ours", { home: "/srv/state" }],
  ['STAGE=a\nBELAY_HOME="${ROOT}/${STAGE}/${MORE:-b}"', { home: "/srv/a/b" }],
  ["BELAY_BACKEND_URL=postgresql://app:${PW}@db/shop", { backendUrl: "postgresql://app:hunter2@db/shop" }],
  ["BELAY_BACKEND_URL='postgresql://app:$PW#@db/shop'", { backendUrl: "postgresql://app:$PW#@db/shop" }],
  [String.raw`BELAY_BACKEND_URL="postgresql://app:a\$b$$c@db/shop"`, { backendUrl: "postgresql://app:a$b$$c@db/shop" }],
  ["BELAY_SCRATCH_DATABASES='test_*', 'shadow_*' # ours", { scratchDatabases: ["test_*", "shadow_*"] }],
  ['BELAY_SCRATCH_DATABASES=test_%, "shadow_*"', { scratchDatabases: ["test_*", "shadow_*"] }],
])("%s is understood", (text, settings) =>
  expect(fromFile(text, { ROOT: "/srv", PW: "hunter2" })).toMatchObject(settings),
);

test("a password command is left to its shell, and a quoted value may span lines", () => {
  const text = 'KEY="a\nb\\nc"\nBELAY_ADMIN_PASSWORD_COMMAND=cat "$(ls $DIR)"';
  expect(new Variables({}, scratchFile("a.env", text)).all()).toEqual({
    KEY: "a\nb\nc",
    BELAY_ADMIN_PASSWORD_COMMAND: 'cat "$(ls $DIR)"',
  });
});

test("quotes and a tilde that no shell removed mean the same", () => {
  expect(loadSettings({ env: { BELAY_GATE: '"guarantee"', BELAY_HOME: "'~/b'" } })).toMatchObject({
    gate: { mode: "guarantee" },
    home: join(homedir(), "b"),
  });
  expect(() => loadSettings({ env: { BELAY_HOME: "$STATE/b" } })).toThrow("no shell has expanded");
});

test.each([
  ["BELAY_RETENTION=6M", "ambiguous"],
  ["gate: guarantee", "line 1: write it as BELAY_GATE=value"],
  ["BELAY_GATE=block\nmode: guarantee", "line 2: write it as BELAY_GATE=value"],
  ["BELAY_BACKEND_URL=postgresql://app:p#hunter2@db/shop", 'BELAY_BACKEND_URL: its "#" may start a comment'],
  ["BELAY_BACKEND_URL=postgresql://app:${PW}@db/shop", "the variable PW, which is not set"],
  ["BELAY_BACKEND_URL=postgresql://app:p$hunter2@db/shop", "put the value in single quotes"],
  ["BELAY_BACKEND_URL=$(cat hunter2)", "only a shell can run"],
  ['BELAY_HOME="state\nBELAY_GATE=guarantee', "never closed"],
])("%s is refused for its real cause", (text, cause) => {
  expect(() => fromFile(text)).toThrow(cause);
  expect(() => fromFile(text)).not.toThrow("hunter2");
});

test.each([
  ["BELAY_MODE=guarantee", "GATE"],
  ["GMONK_GATE_MODE=block", "GATE"],
  ["BELAY_POLICY=rules.json", "POLICY_FILE"],
  ["BELAY_RETENSION=90d", "RETENTION"],
  ["BELAY_DATABASE_URL=postgres://db/shop", "BACKEND_URL"],
  ["belay_gate=block", "GATE"],
  ["gate=guarantee", "GATE"],
  ["POLICY_FILE=rules.json", "POLICY_FILE"],
])("%s is not a setting, and BELAY_%s is offered", (text, meant) => {
  const [unknown] = unknownSettings(new Variables({}, scratchFile("a.env", text)));
  expect(unknown).toMatch(new RegExp(`^${text.split("=")[0]} in .* The nearest is BELAY_${meant}\\.$`));
});

test("an application's variables, Kubernetes's and those that fill in a value are let be", () => {
  const env = {
    GATE: "b",
    BELAY_PORT: "tcp://10.0.0.1:7432",
    BELAY_DB_SERVICE_HOST: "10.0.0.1",
    BELAY_PW: "x",
    BELAY_PROD: "y",
    BELAY_OLD: "",
  };
  const file = scratchFile(
    "a.env",
    "HOST=0.0.0.0\nS3_REGION=eu\nSTRIPE_KEY=k\nBELAY_BACKEND_URL=postgres://a:$BELAY_PW@db",
  );
  expect(unknownSettings(new Variables(env, file), ["BELAY_PROD"])).toEqual([]);
});
