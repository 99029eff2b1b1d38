import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { isBuiltin } from "node:module";
import { join, relative } from "node:path";
import { expect, test } from "vitest";
import { parse } from "yaml";

const ROOT = join(import.meta.dirname, "../..");
const read = (path) => readFileSync(join(ROOT, path), "utf8");
const manifest = JSON.parse(read("package.json"));

const filesIn = (folder: string) =>
  readdirSync(join(ROOT, folder), { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => relative(ROOT, join(entry.parentPath, entry.name)));

const built = filesIn("dist").filter((file) => !/^dist\/(bench\/|\.built-from)|\.map$/.test(file));

test("the package holds all that is read at run time, and no source or test", () => {
  const listing = execFileSync("npm", ["pack", "--dry-run", "--json", "--ignore-scripts"], { cwd: ROOT });
  const packed = new Set<string>(JSON.parse(String(listing))[0].files.map(({ path }) => path));
  const sql = JSON.parse(read("tsconfig.json"))
    .include.filter((folder) => folder !== "bench")
    .flatMap(filesIn)
    .filter((file) => file.endsWith(".sql"));
  const needed = [
    ...built,
    ...sql.map((file) => join("dist", file)),
    ...["plugins", "presets", "deploy"].flatMap(filesIn),
    ...[manifest.bin.belay, ...Object.values<string>(manifest.exports["."])].map((path) => join(path)),
    "dist/cli/hook/bundle.cjs",
    "dist/cli/hook/bundle.bytecode",
    "dist/bundles/LICENSES.txt",
    ...["index.html", "app.js", "app.css"].map((file) => `dist/console/${file}`),
    "LICENSE",
  ];
  expect(needed.filter((file) => !packed.has(file))).toEqual([]);
  const own = [...packed].filter((file) => !file.includes("node_modules/"));
  expect(own.filter((file) => /^(test|dist\/bench)\/|(?<!\.d)\.ts$/.test(file))).toEqual([]);
});

test("the built code imports no library that only a checkout has", () => {
  const imported = built
    .filter((file) => file.endsWith(".js"))
    .flatMap((file) => [...read(file).matchAll(/(?:^(?:import|export) .*from |import\()"((?:@[\w-]+\/)?\w[\w.:-]*)/gm)])
    .map(([, name]) => name);
  expect(imported).toContain("commander");
  expect(imported.filter((name) => !isBuiltin(name) && !(name in manifest.dependencies))).toEqual([]);
});

test("Node takes the bytecode of the commands' bundles", () => {
  const script = `
    import { readFileSync } from "node:fs";
    import { setFlagsFromString } from "node:v8";
    import { bytecodeOf, COMMAND_BUNDLES, compileBundle, MEMORY_FLAGS, requireBundle } from "./dist/cli/bundle.js";
    requireBundle("./command-line.cjs");
    for (const { usual } of MEMORY_FLAGS) setFlagsFromString(usual);
    const file = COMMAND_BUNDLES + "/local-hook.cjs";
    console.log(compileBundle(file, readFileSync(bytecodeOf(file))).cachedDataRejected);`;
  expect(String(execFileSync(process.execPath, ["--input-type=module", "-e", script], { cwd: ROOT }))).toBe("false\n");
});

test("a command spends no memory on optimizing the SQL parser", () => {
  const script = `
    import { requireBundle } from "./dist/cli/bundle.js";
    requireBundle("./command-line.cjs");
    const { parse } = requireBundle("libpg-query");
    for (let count = 0; count < 5000; count++) await parse("update item set n = n + 1 where id = " + count);`;
  const words = ["--trace-wasm-compilation-times", "--input-type=module", "-e", script];
  const trace = String(execFileSync(process.execPath, words, { cwd: ROOT }));
  expect(new Set(trace.match(/(?<=using )(Liftoff|TurboFan)/g))).toEqual(new Set(["Liftoff"]));
});

test("in the Compose file, the agent's network reaches only Belay", () => {
  const { services, networks } = parse(read("docker-compose.yml"));
  const joined = ({ networks: list }) => (Array.isArray(list) ? list : Object.keys(list));
  expect(joined(services.agent)).toEqual(["agents"]);
  expect(Object.keys(services).filter((name) => joined(services[name]).includes("agents"))).toEqual(["belay", "agent"]);
  expect(networks.agents.internal).toBe(true);
  expect([services.postgres.ports, services.minio.ports]).toEqual([undefined, undefined]);
});
