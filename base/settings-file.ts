import { parse } from "dotenv";
import { UsageError } from "./errors.ts";
import { meantBy } from "./setting-names.ts";
import { readTextFile } from "./text-file.ts";

const QUOTED = String.raw`"(?:[^"\\]|\\[^])*"|'[^']*'`;
/** An assignment, whose quotes may span lines, or else any other line. */
const ENTRY = new RegExp(
  String.raw`^[ \t]*(?:(?:export[ \t]+)?([\w.-]+)[ \t]*=[ \t]*((?:${QUOTED})(?:${QUOTED}|,[ \t]+(?!#)|[^\s'"#])*)?)?(.*)$`,
  "gm",
);
const SEGMENT = new RegExp(`${QUOTED}|[^'"]+`, "g");
const REFERENCE = /\\\$|\$\$|\$([A-Za-z_]\w*)|\$\{([A-Za-z_]\w*)(?::-([^{}$]*))?\}|\$[({]/g;

type Lookup = (name: string) => string | undefined;

class UnsetVariable extends UsageError {}

/** No message quotes the value, which may be a password. */
function expand(text: string, lookup: Lookup): string {
  return text.replace(REFERENCE, (found, bare?: string, braced?: string, otherwise?: string) => {
    if (found === "\\$") return "$";
    if (found === "$$") return found;
    const name = bare ?? braced;
    const value = name && (lookup(name) || (otherwise ?? lookup(name)));
    if (value !== undefined) return value;
    const what = name
      ? `${braced ? `the variable ${braced}` : "a $VARIABLE"}, which is not set`
      : "a form of $ that only a shell can run";
    throw new (name ? UnsetVariable : UsageError)(
      `it holds ${what}. For a literal "$", put the value in single quotes`,
    );
  });
}

function valueOf(quoted: string | undefined, rest: string, expanded: (text: string) => string): string {
  const unquoted = rest.replace(/(^|\s)#.*/, "").trim();
  if (quoted === undefined) {
    if (/^["'`]/.test(unquoted))
      throw new UsageError(`its ${unquoted[0] === "`" ? "backquotes need a shell" : "quote is never closed"}`);
    if (unquoted.includes("#")) throw new UsageError('its "#" may start a comment. Put the value in quotes');
    return expanded(unquoted);
  }
  if (unquoted) throw new UsageError("text follows its closing quote");
  return quoted.replace(SEGMENT, (segment) => {
    const text = parse(`value=${segment}`).value ?? "";
    return segment.startsWith("'") ? text : expanded(text);
  });
}

/**
 * A dotenv file, with variables expanded as a shell would. It also gives the names that were expanded.
 * A line that cannot be read is an error, since passing over it could leave the gate weaker than was meant.
 * Only a setting that `optional` matches is left out when its variable is not set.
 */
export function readSettingsFile(
  file: string,
  env: NodeJS.Dict<string>,
  optional?: RegExp,
): { values: Record<string, string>; expanded: Set<string> } {
  const text = readTextFile("the settings file", file).replaceAll(/\r\n?/g, "\n");
  const [values, expanded] = [new Map<string, string>(), new Set<string>()];
  const lookup: Lookup = (name) => (
    expanded.add(name),
    values.get(name) ?? (Object.hasOwn(env, name) ? env[name] : undefined)
  );
  for (const { 1: name, 2: quoted, 3: rest = "", index } of text.matchAll(ENTRY)) {
    try {
      // A command's own shell expands it, each time that it runs.
      const keep = name?.endsWith("_PASSWORD_COMMAND");
      if (name)
        values.set(
          name,
          valueOf(quoted, rest, (part) => (keep ? part : expand(part, lookup))),
        );
      else if (!/^(#|\s*$)/.test(rest)) throw new UsageError(`write it as ${spelling(rest)}=value`);
    } catch (error) {
      if (!(error instanceof UsageError)) throw error;
      if (name && error instanceof UnsetVariable && optional?.test(name)) {
        values.set(name, "");
        continue;
      }
      const line = text.slice(0, index).split("\n").length;
      throw new UsageError(`Settings file ${file}, line ${line}${name ? `, ${name}` : ""}: ${error.message}.`);
    }
  }
  if (values.size === 0) throw new UsageError(`The settings file ${file} sets nothing.`);
  return { values: Object.fromEntries(values), expanded };
}

function spelling(line: string): string {
  const [, name = "", value = ""] = /^(?:set |export |\$env:)?\W*([\w.-]+)\W*(.*)/i.exec(line) ?? [];
  return name ? `BELAY_${meantBy(name.toUpperCase().replace(/^(BELAY|GMONK)_/, ""), value.trim())}` : "NAME";
}
