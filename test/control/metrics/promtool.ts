import { spawnSync } from "node:child_process";
import { isRoot } from "../../../cli/local/account.ts";

/** Root gets it from Debian if it is missing. conda-forge's Prometheus comes without it. */
export function promtool(words: string[], input = "") {
  const run = () => spawnSync("promtool", words, { input, encoding: "utf8" });
  let done = run();
  if (done.status === null && isRoot()) {
    const env = { ...process.env, DEBIAN_FRONTEND: "noninteractive" };
    for (const step of [["update"], ["install", "--no-install-recommends", "prometheus"]])
      spawnSync("apt-get", ["-qy", ...step], { env, stdio: ["ignore", process.stderr, process.stderr] });
    done = run();
  }
  if (done.status === null)
    throw new Error('The tests need promtool: "sudo apt install prometheus" or "brew install prometheus".');
  return done;
}
