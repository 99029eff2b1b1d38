import { chmodSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { otherGateway, readGatewayRecord, writeGatewayRecord } from "../../base/home.ts";
import { DEFAULTS } from "../../base/settings.ts";
import { scratchFolder } from "../support/folder.ts";

const modeOf = (path) => statSync(path).mode & 0o777;
const record = { settings: DEFAULTS, sample: false, tls: false, listening: null };

test("the home and its record are private", () => {
  const home = scratchFolder();
  chmodSync(home, 0o755);
  writeGatewayRecord(home, record);
  expect([modeOf(home), modeOf(join(home, "gateway.json"))]).toEqual([0o700, 0o600]);
  expect(readGatewayRecord(home)).toMatchObject(record);
});

test("a folder that holds other things keeps its permissions", () => {
  const home = scratchFolder();
  chmodSync(home, 0o755);
  writeFileSync(join(home, "notes.txt"), "");
  writeGatewayRecord(home, record);
  expect([modeOf(home), modeOf(join(home, "gateway.json"))]).toEqual([0o755, 0o600]);
});

test("a newer or damaged record is refused without being quoted", () => {
  const home = scratchFolder();
  writeFileSync(join(home, "gateway.json"), '{"version": 99}');
  expect(() => readGatewayRecord(home)).toThrow("newer Belay");
  writeFileSync(join(home, "gateway.json"), '{"backendUrl": hunter2');
  expect(() => readGatewayRecord(home)).toThrow("damaged");
  expect(() => readGatewayRecord(home)).not.toThrow("hunter2");
});

test("a gateway counts as running only while its process exists", () => {
  const home = scratchFolder();
  const listening = { host: "127.0.0.1", sqlPort: 1, httpPort: 2, pid: process.ppid };
  writeGatewayRecord(home, { ...record, listening });
  expect(otherGateway(home)).toEqual(listening);
  writeGatewayRecord(home, { ...record, listening: { ...listening, pid: 2 ** 30 } });
  expect(otherGateway(home)).toBeUndefined();
});
