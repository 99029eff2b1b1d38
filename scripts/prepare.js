// npm's `prepare` step: builds, also when npm installs from a git URL for the whole machine.
//
// npm then runs a second npm in a temporary clone to fetch the build's tools, but lets it inherit --global. That one
// fetches nothing, and replaces the package's folder with a link to the clone, which is about to be deleted.
// `bundleDependencies` in package.json makes npm unpack the other libraries after this, so that they survive.
import { execSync } from "node:child_process";
import { existsSync, mkdirSync, realpathSync, unlinkSync } from "node:fs";
import { join } from "node:path";

const { npm_config_global: global, npm_package_name: name, _PACOTE_NO_PREPARE_: isClone } = process.env;

if (global === "true" && isClone) {
  const folder = join(execSync("npm root --global", { encoding: "utf8" }).trim(), name);
  if (existsSync(folder) && realpathSync(folder) === process.cwd()) {
    unlinkSync(folder);
    mkdirSync(folder);
  }
  const env = { ...process.env, npm_config_global: undefined, npm_config_allow_scripts: undefined };
  execSync("npm ci --include=dev --ignore-scripts", { env, stdio: "inherit" });
}
await import("./build.js");
