import { mkdirSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { loadSettings } from "../../../base/settings.ts";
import { Variables } from "../../../base/variables.ts";
import { Destinations, parseHostRule } from "../../../sandbox/destinations.ts";
import { mountArguments } from "../../../sandbox/mounts.ts";
import { hiddenPaths } from "../../../cli/sandbox/secrets.ts";
import { scratchFolder } from "../../support/folder.ts";

// Nothing here connects, and no name but localhost is looked up.
const vet = (rule, host, port, backends = {}) => new Destinations([parseHostRule(rule)], backends).vet({ host, port });

test.for([
  "",
  "https://example.com",
  "example.com/x",
  "a.*.com",
  "*.",
  "*x.com",
  "example.com:0",
  "example.com:70000",
  "::1",
])("%j is not a host to allow", (text) => expect(() => parseHostRule(text)).toThrow("is not a host to allow"));

test("a rule covers its own hosts and ports only", async () => {
  expect(parseHostRule("*.Example.COM.")).toEqual({ host: "*.example.com", ports: [80, 443] });
  expect(await vet("[2001:db8::1]:*", "[2001:DB8:0::1]", 22)).toEqual(["2001:db8::1"]);
  expect(await vet("*", "192.0.2.7", 443)).toEqual(["192.0.2.7"]);
  for (const [rule, host, port] of [
    ["192.0.2.7", "192.0.2.7", 22],
    ["*.example.com", "badexample.com", 443],
  ] as const)
    await expect(vet(rule, host, port)).rejects.toThrow("is not among the hosts");
  await expect(vet("*:*", "localhost", 8080)).rejects.toThrow("no wildcard allows");
});

test("the backend is refused under any spelling, whatever is allowed", async () => {
  for (const backendUrl of ["postgresql://app@localhost:5544/shop", "postgresql://app@/shop?host=/pg&port=5544"]) {
    for (const host of ["localhost", "127.0.0.2", "0x7f.1", "0.0.0.0", "[::1]", "[::ffff:127.0.0.1]"])
      await expect(vet(`${host}:*`, host, 5544, { backendUrl }), host).rejects.toThrow("protected backend");
    expect(await vet("127.0.0.1:*", "127.0.0.1", 5545, { backendUrl })).toEqual(["127.0.0.1"]);
  }
  const remote = { adminUrl: "postgresql://app@192.0.2.7/shop" };
  await expect(vet("*:*", "[::ffff:192.0.2.7]", 6543, remote)).rejects.toThrow("protected backend");
  await expect(vet("*", "reports.s3.eu-west-1.amazonaws.com", 443, { s3: { vault: "v" } })).rejects.toThrow(
    "protected backend",
  );
});

test("the folder of the backend's Unix socket is hidden whole, and a hidden folder cannot be made writable", () => {
  const root = realpathSync(scratchFolder());
  const sockets = join(root, "pg");
  mkdirSync(sockets);
  const env = { BELAY_HOME: scratchFolder(), BELAY_BACKEND_URL: `postgresql://app@/shop?host=${sockets}` };
  const options = { root, hosts: [], writable: [], hidden: [], variables: new Variables(env) };
  const layout = { scratch: [], readOnly: [], hidden: hiddenPaths(options, loadSettings({ env }), []) };
  expect(mountArguments({ ...layout, writable: [root] }).join(" ")).toContain(`--tmpfs ${sockets} `);
  expect(() => mountArguments({ ...layout, writable: [root, sockets] })).toThrow("has to hide");
});
