import { dirname, isAbsolute, join } from "node:path";
import { expect, test } from "vitest";
import { UsageError } from "../../base/errors.ts";
import { DEFAULTS, loadSettings, settingsFrom } from "../../base/settings.ts";
import { Variables } from "../../base/variables.ts";
import { scratchFile } from "../support/folder.ts";

const BACKEND = "postgresql://app:hunter2@127.0.0.1/shop";

test("with nothing set, the documented defaults apply", () => {
  const settings = loadSettings({ env: { BELAY_GATE: "" } });
  expect(settings).toMatchObject({
    gate: { mode: "advise", floor: "manual", unprovable: "hold" },
    guardDefaults: true,
    retentionMs: 7 * 24 * 3600 * 1000,
    maxImageBytes: 10 * 1024 ** 3,
    host: "127.0.0.1",
    sqlPort: 7432,
    httpPort: 7480,
  });
  expect(isAbsolute(settings.home)).toBe(true);
});

test("GMONK_ names work, BELAY_ wins, and case and spaces in a choice do not matter", () => {
  const env = { GMONK_GATE: "off", BELAY_GATE: " Guarantee ", GMONK_GUARD_DEFAULTS: "OFF", GMONK_BACKEND_URL: BACKEND };
  expect(loadSettings({ env })).toMatchObject({ gate: { mode: "guarantee" }, guardDefaults: false, adminUrl: BACKEND });
});

test("durations, sizes and ports", () => {
  const env = { BELAY_RETENTION: "1.5 H", BELAY_MAX_IMAGE_BYTES: "512kB", BELAY_SQL_PORT: "0" };
  expect(loadSettings({ env })).toMatchObject({ retentionMs: 5_400_000, maxImageBytes: 524_288, sqlPort: 0 });
});

test.each([
  ["GMONK_GATE", "garantee", "advise, block, guarantee, off"],
  ["BELAY_GATE_FLOOR", "automatic", "manual, impossible, assisted"],
  ["BELAY_RETENTION", "7", "a duration"],
  ["BELAY_RETENTION", "0d", "a duration"],
  ["BELAY_MAX_IMAGE_BYTES", "1,5GB", "a size"],
  ["BELAY_SQL_PORT", "65536", "a port"],
  ["BELAY_TLS_CERT", "cert.pem", "Set both"],
  ["BELAY_BACKEND_URL", "mysql://app:hunter2@127.0.0.1/shop", "postgresql://"],
  ["BELAY_NOTIFY_URL", "example.com/hunter2", "https://"],
  ["BELAY_LEDGER_URL", "mysql://app:hunter2@127.0.0.1/ledger", "postgresql://"],
])("%s=%s stops the start", (name, value, advice) => {
  const attempt = () => loadSettings({ env: { [name]: value } });
  expect(attempt).toThrow(UsageError);
  expect(attempt).toThrow(name);
  expect(attempt).toThrow(advice);
  expect(attempt).not.toThrow("hunter2");
});

test("a settings file wins over the environment, and its paths start from its own folder", () => {
  const lines = [
    "\uFEFFexport GMONK_GATE = block # staging",
    `BELAY_BACKEND_URL="${BACKEND}"`,
    "BELAY_POLICY_FILE=rules.json",
  ];
  const configFile = scratchFile("staging.env", lines.join("\r\n"));
  expect(loadSettings({ env: { BELAY_GATE: "off", BELAY_SQL_PORT: "1" }, configFile })).toMatchObject({
    gate: { mode: "block" },
    backendUrl: BACKEND,
    policyFile: join(dirname(configFile), "rules.json"),
    sqlPort: 1,
  });
});

test.each([
  ["", "sets nothing"],
  ["BELAY_GATE=nope", "BELAY_GATE in "],
  ['{"BELAY_GATE": "block"}', "line 1"],
  ["BELAY_SQL_PORT=1\nBELAY_GATE guarantee", "line 2"],
  [Buffer.from("\uFEFFBELAY_GATE=block", "utf16le"), "utf-8"],
])("a settings file that would be misread is rejected: %s", (content, message) => {
  expect(() => loadSettings({ env: {}, configFile: scratchFile("bad.env", content) })).toThrow(message);
});

test("a remembered admin URL is not used for another backend", () => {
  const remembered = { ...DEFAULTS, backendUrl: BACKEND, adminUrl: "postgresql://admin@127.0.0.1/shop" };
  const other = "postgresql://app@127.0.0.1/other";
  expect(settingsFrom(new Variables({}), remembered).adminUrl).toBe(remembered.adminUrl);
  expect(settingsFrom(new Variables({ BELAY_BACKEND_URL: other }), remembered).adminUrl).toBe(other);
});

test("a run's URL is never taken for the database's", () => {
  const variables = new Variables({ BELAY_BACKEND_URL: "postgresql://run_0123456789abcdef:pw@127.0.0.1:7432/shop" });
  expect(settingsFrom(variables, { ...DEFAULTS, backendUrl: BACKEND }).backendUrl).toBe(BACKEND);
  expect(() => settingsFrom(variables)).toThrow("holds a run's URL");
});
