// Finding and compiling modules would take most of a command's time, and a hook starts anew for each tool call.
// So the build joins them into bundles, and keeps V8's bytecode beside each.
import { createRequire } from "node:module";
import type * as Hook from "./hook/run.ts";

// `import` would also load each of these modules' lazy parts.
const require = createRequire(import.meta.url);
const { readFileSync }: typeof import("node:fs") = require("node:fs");
const { Script }: typeof import("node:vm") = require("node:vm");

export const HOOK_BUNDLE = `${import.meta.dirname}/hook/bundle.cjs`;
export const COMMAND_BUNDLES = `${import.meta.dirname}/../bundles`;

export const bytecodeOf = (file: string): string => file.replace(/\.cjs$/, ".bytecode");

/** V8 passes over bytecode from another version of itself, or from under other flags. */
export function compileBundle(file: string, cachedData?: Buffer) {
  const source = `(function (exports, require, __filename, __dirname) {${readFileSync(file, "utf8")}\n})`;
  return new Script(source, { filename: file, cachedData });
}

function run(file: string, exports: object, requireOther: (name: string) => unknown): void {
  const folder = file.slice(0, file.lastIndexOf("/"));
  compileBundle(file, readFileSync(bytecodeOf(file))).runInThisContext()(exports, requireOther, file, folder);
}

/** Each takes milliseconds to load, and many calls need neither. */
const SELDOM_USED = ["node:child_process", "node:crypto"];

const requireLate = (name: string): unknown =>
  SELDOM_USED.includes(name) ? new Proxy({}, { get: (_, key) => require(name)[key] }) : require(name);

export function loadHook(): typeof Hook {
  const exports = {};
  run(HOOK_BUNDLE, exports, requireLate);
  return exports as typeof Hook;
}

const loaded = new Map<string, object>();
let loading = 0;

/** Flags that keep the process small, each with V8's usual value. */
export const MEMORY_FLAGS = [
  // On a large machine the heap may grow fourfold between collections, and a long run's records are all garbage.
  { small: "--heap-growing-percent=30", usual: "--heap-growing-percent=0" },
  // Optimizing the SQL parser's WebAssembly takes 30 to 50 MB, and saves only a fifth of a parse.
  { small: "--no-wasm-dynamic-tiering", usual: "--wasm-dynamic-tiering" },
  { small: "--no-wasm-tier-up", usual: "--wasm-tier-up" },
];

/** The flags are lifted while code loads, since they would void the bytecode, Node's own included. */
function withUsualFlags(load: () => void): void {
  const { setFlagsFromString }: typeof import("node:v8") = require("node:v8");
  if (loading++ === 0) for (const { usual } of MEMORY_FLAGS) setFlagsFromString(usual);
  try {
    load();
  } finally {
    if (--loading === 0) for (const { small } of MEMORY_FLAGS) setFlagsFromString(small);
  }
}

/** `require` for the commands' bundles, which name each other as "./NAME.cjs". */
export function requireBundle(name: string): unknown {
  if (!name.startsWith("./")) return require(name);
  const exports = loaded.get(name) ?? {};
  // As Node 21 has it. Without it node-postgres loads all of `fetch`, to find out whether it runs on Cloudflare.
  if (!("navigator" in globalThis)) Object.assign(globalThis, { navigator: { userAgent: "Node.js/20" } });
  if (!loaded.has(name)) {
    loaded.set(name, exports);
    withUsualFlags(() => run(`${COMMAND_BUNDLES}/${name.slice(2)}`, exports, requireBundle));
  }
  return exports;
}
