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

/**
 * On a large machine V8 lets the heap grow fourfold between collections, and a long run's records are all garbage.
 * The flag against that is lifted while code loads, since it would void the bytecode, Node's own included.
 */
function withUsualFlags(load: () => void): void {
  const { setFlagsFromString }: typeof import("node:v8") = require("node:v8");
  if (loading++ === 0) setFlagsFromString("--heap-growing-percent=0");
  try {
    load();
  } finally {
    if (--loading === 0) setFlagsFromString("--heap-growing-percent=30");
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
