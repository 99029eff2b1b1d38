// Compiles the source into dist/, unless dist/ was built from exactly these files.
import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { chmodSync, cpSync, existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { setFlagsFromString } from "node:v8";

process.chdir(join(import.meta.dirname, ".."));

const STAMP = "dist/.built-from";
const BUNDLES = "dist/bundles";
const WEB = "control/console/web";
const readJson = (file) => JSON.parse(readFileSync(file, "utf8"));
const filesIn = (folder) =>
  existsSync(folder) ? readdirSync(folder, { recursive: true }).map((file) => join(folder, file)) : [];

const sources = readJson("tsconfig.json")
  .include.flatMap(filesIn)
  .filter((file) => /\.(ts|sql)$/.test(file))
  .toSorted();

const consoleSources = filesIn(WEB)
  .filter((file) => /\.\w+$/.test(file))
  .toSorted();

function fingerprint() {
  const hash = createHash("sha256");
  for (const file of ["tsconfig.json", "package-lock.json", "scripts/build.js", ...sources, ...consoleSources])
    hash.update(file).update(readFileSync(file));
  return hash.digest("hex");
}

/** A migration left behind by a rename would still be applied. */
function removeOrphans() {
  const outputs = new Set(sources.map((file) => join("dist", file.replace(/\.ts$/, ".js"))));
  for (const file of filesIn("dist")) {
    const output = file.replace(/\.map$/, "").replace(/\.d\.ts$/, ".js");
    if (/\.(js|sql|map|ts)$/.test(file) && !outputs.has(output)) rmSync(file, { force: true });
  }
}

async function saveBytecode(files) {
  const { bytecodeOf, compileBundle } = await import("../dist/cli/bundle.js");
  // Otherwise the bytecode would cover only the top level. The flag has to be as usual again when it is saved.
  setFlagsFromString("--no-lazy");
  const scripts = files.map((file) => compileBundle(file));
  setFlagsFromString("--lazy");
  for (const [at, script] of scripts.entries()) writeFileSync(bytecodeOf(files[at]), script.createCachedData());
}

async function bundleHook() {
  const { build } = await import("rolldown");
  const { HOOK_BUNDLE } = await import("../dist/cli/bundle.js");
  await build({
    input: "dist/cli/hook/run.js",
    platform: "node",
    external: ["jsonc-parser"],
    treeshake: { moduleSideEffects: false },
    output: { file: HOOK_BUNDLE, format: "cjs", dynamicImportInCjs: false, minify: true, sourcemap: "hidden" },
  });
  await saveBytecode([HOOK_BUNDLE]);
}

/** A bundled module still finds its SQL and its workers beside its own compiled file. */
const keepPlace = {
  name: "keep-place",
  transform(code, file) {
    const place = (path) => JSON.stringify(relative(BUNDLES, path));
    return code
      .replaceAll("import.meta.url", `new URL(${place(file)}, import.meta.url).href`)
      .replaceAll(
        "import.meta.dirname",
        `process.getBuiltinModule("node:path").join(import.meta.dirname, ${place(dirname(file))})`,
      );
  },
};

/** The notices that the bundled libraries' licences ask for. */
function licencesOf(chunks) {
  const modules = chunks.flatMap(({ moduleIds }) => moduleIds);
  const folders = new Set(modules.flatMap((id) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(id) ?? []));
  return [...folders].map((folder) => {
    const { name, version, license } = readJson(join(folder, "package.json"));
    const files = readdirSync(folder).filter((file) => /^(licen[cs]e|notice)/i.test(file));
    return [`# ${name} ${version}: ${license}`, ...files.map((file) => readFileSync(join(folder, file)))].join("\n\n");
  });
}

/** These have native code, do not survive bundling, or are large and seldom loaded. Each can be loaded with `require`. */
const UNBUNDLED = /^(better-sqlite3|libpg-query|jsonc-parser|pg-native|@simplewebauthn\/server|@opentelemetry\/.*)$/;

async function bundleCommands() {
  const { build } = await import("rolldown");
  rmSync(BUNDLES, { recursive: true, force: true });
  const { output } = await build({
    input: { "command-line": "dist/cli/command-line.js", "local-hook": "dist/cli/hook/local.js" },
    platform: "node",
    external: UNBUNDLED,
    plugins: [keepPlace],
    checks: { ineffectiveDynamicImport: false },
    output: {
      dir: BUNDLES,
      format: "cjs",
      exports: "named",
      dynamicImportInCjs: false,
      entryFileNames: "[name].cjs",
      chunkFileNames: "[name]-[hash].cjs",
      comments: false,
    },
  });
  await saveBytecode(output.map(({ fileName }) => join(BUNDLES, fileName)));
  writeFileSync(`${BUNDLES}/LICENSES.txt`, licencesOf(output).join("\n\n"));
  const loadsBundle = `import { requireBundle } from "../bundle.js";\nrequireBundle("./local-hook.cjs");\n`;
  writeFileSync("dist/cli/hook/local.js", loadsBundle);
}

async function bundleConsole() {
  const { build } = await import("rolldown");
  await build({
    input: `${WEB}/main.tsx`,
    platform: "browser",
    tsconfig: `${WEB}/tsconfig.json`,
    output: { file: "dist/console/app.js", minify: true },
  });
  const styles = consoleSources.filter((file) => file.endsWith(".css")).map((file) => readFileSync(file));
  writeFileSync("dist/console/app.css", Buffer.concat(styles));
  for (const file of ["index.html", "icon.svg"]) cpSync(join(WEB, file), join("dist/console", file));
  cpSync("node_modules/preact/LICENSE", "dist/console/preact.LICENSE");
  cpSync("node_modules/@simplewebauthn/browser/LICENSE.md", "dist/console/simplewebauthn.LICENSE");
}

const current = fingerprint();
if (!existsSync(STAMP) || readFileSync(STAMP, "utf8") !== current) {
  rmSync(STAMP, { force: true });
  const compiled = spawnSync(process.execPath, ["node_modules/typescript/bin/tsc"], { stdio: "inherit" });
  for (const file of sources.filter((source) => source.endsWith(".sql"))) cpSync(file, join("dist", file));
  removeOrphans();
  for (const bin of Object.values(readJson("package.json").bin).filter(existsSync)) chmodSync(bin, 0o755);
  await bundleHook();
  await bundleCommands();
  await bundleConsole();
  if (compiled.status === 0) writeFileSync(STAMP, current);
  else process.exitCode = 1;
}
