const SYNTAX = /[\\^$.*+?()[\]{}|]/g;
const WILDCARDS: Record<string, string> = { "*": ".*", "?": "." };

export const literalSource = (text: string): string => text.replace(SYNTAX, "\\$&");

const globSource = (glob: string) => glob.replace(SYNTAX, (sign) => WILDCARDS[sign] ?? `\\${sign}`);

/** `a{b,c}` gives `ab` and `ac`. Braces without a comma are text. */
export function expandBraces(glob: string): string[] {
  const [, head = "", choices, tail = ""] = /^(.*?)\{([^{}]*,[^{}]*)\}(.*)$/s.exec(glob) ?? [];
  return choices === undefined ? [glob] : choices.split(",").flatMap((choice) => expandBraces(head + choice + tail));
}

/** `a, b` and `a|b` give `a` and `b`, except inside braces or double quotes. */
export const splitList = (text: string): string[] =>
  (text.match(/(?:"[^"]*"|\{[^{}]*\}|[^,|])+/g) ?? [text]).map((item) => item.trim());

/** Only `*`, `?` and `{a,b}` are special, and `*` crosses dots and slashes. */
export function compileGlobs(globs: string[], letterCase: "exact" | "any"): RegExp {
  const source = globs.flatMap(expandBraces).map(globSource).join("|");
  return new RegExp(`^(?:${source})$`, letterCase === "any" ? "isu" : "su");
}
