import { readFileSync } from "node:fs";
import { join, relative } from "node:path";

function linesOf(file: string): string[] {
  try {
    return readFileSync(file, "utf8")
      .split("\n")
      .map((line) => line.trim());
  } catch {
    return [];
  }
}

/** Whether a pattern without wildcards names the path, given from the patterns' folder, or a folder above it. */
export function isListed(patterns: readonly string[], path: string): boolean {
  const names = (pattern: string) => {
    const bare = pattern.replace(/^\*\*\//, "").replace(/\/\**$/, "");
    if (bare === "*") return true;
    return bare.includes("/") ? `${path}/`.startsWith(`${bare.replace(/^\//, "")}/`) : path.split("/").includes(bare);
  };
  return patterns.some(names) && !patterns.some((pattern) => pattern.startsWith("!") && names(pattern.slice(1)));
}

/** Whether git plainly ignores a path in the working tree `top`. A pattern with a wildcard counts for nothing. */
export function isIgnored(top: string, path: string): boolean {
  const steps = relative(top, path).split("/");
  return steps.some((_, at) => {
    const files = [join(top, ...steps.slice(0, at), ".gitignore"), ...(at ? [] : [join(top, ".git/info/exclude")])];
    return isListed(files.flatMap(linesOf), steps.slice(at).join("/"));
  });
}
