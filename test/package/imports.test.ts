import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";

const ROOT = fileURLToPath(new URL("../../", import.meta.url));
const SIGNER = "authority/signer.ts";
const SIGNING_COMMANDS = [
  "approvals/approve",
  "approvals/keygen",
  "approvals/keys",
  "approvals/thaw",
  "capabilities/grant",
  "recovery/fence",
].map((name) => `cli/commands/${name}.ts`);

const read = (file) => readFileSync(join(ROOT, file), "utf8");
const sources: string[] = JSON.parse(read("tsconfig.json"))
  .include.filter((folder) => existsSync(join(ROOT, folder)))
  .flatMap((folder) =>
    readdirSync(join(ROOT, folder), { recursive: true, encoding: "utf8" }).map((file) => join(folder, file)),
  )
  .filter((file) => file.endsWith(".ts"));

/** Static, dynamic and type imports alike, less the commands that cli/program.ts loads by name. */
function importsOf(file) {
  const text = read(file).replaceAll(/\(\) => import\("\.\/commands\/[^"]+"\)/g, "");
  return [...text.matchAll(/"(\.\.?\/[^"]+\.ts)"/g)].map(([, path]) =>
    relative(ROOT, join(ROOT, dirname(file), path ?? "")),
  );
}

test("nothing but the signing commands can reach the signer", () => {
  const graph = sources.map((file) => [file, importsOf(file)] as const);
  const reaching = new Set([SIGNER]);
  for (const target of reaching) for (const [file, imports] of graph) if (imports.includes(target)) reaching.add(file);
  expect([...reaching].toSorted()).toEqual([SIGNER, ...SIGNING_COMMANDS]);
});

const reachedFrom = (...entries) => {
  const reached = new Set<string>(entries);
  for (const file of reached) for (const next of importsOf(file)) reached.add(next);
  return [...reached];
};

test("neither the hook, nor the gate that it asks, nor the sandbox can reach the signer", () => {
  const reached = reachedFrom("cli/hook/run.ts", "cli/hook/local.ts", "control/hooks.ts", "cli/sandbox/sandbox.ts");
  expect(reached).toEqual(expect.arrayContaining(["gateway/path/gatekeeper.ts", "authority/verify.ts"]));
  expect(reached).not.toContain(SIGNER);
});

test("no tool that an agent is given can reach the signer", () => {
  const reached = reachedFrom("cli/commands/hosts/mcp.ts", "control/agent-tools.ts");
  expect(reached).toEqual(expect.arrayContaining(["cli/agent-tools/local.ts", "gateway/manifests/manifests.ts"]));
  expect(reached).not.toContain(SIGNER);
  const signing = /signApproval|addSignature|saveGrant|endFreeze/;
  expect(reached.filter((file) => file.includes("agent-tools") && signing.test(read(file)))).toEqual([]);
});

test("besides the signer, only what guards the key knows where it lies", () => {
  const knowing = sources.filter((file) => /keyFileIn|path\("AUTHORITY_KEY/.test(read(file)));
  expect(knowing.toSorted()).toEqual([
    SIGNER,
    "base/key-file.ts",
    "cli/hook/settings.ts",
    "cli/sandbox/secrets.ts",
    "gateway/manifests/own-paths.ts",
  ]);
});

test("no other code loads or makes a private key", () => {
  expect(sources.filter((file) => /createPrivateKey|generateKeyPair/.test(read(file)))).toEqual([SIGNER]);
});
