import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { UsageError } from "./errors.ts";
import type { GivenVariable } from "./setting-names.ts";
import { readSettingsFile } from "./settings-file.ts";

export type Environment = Record<string, string | undefined>;

export interface Variable {
  /** As the user spelled it, and where: "GMONK_GATE in staging.env". */
  label: string;
  value: string;
  /** What a relative path starts from. */
  folder: string;
}

const PREFIXES = ["BELAY_", "GMONK_"];

/** The settings that an agent must not learn. */
export const SECRET_SETTING =
  /^(BELAY|GMONK)_(\w+_URL|\w+_PASSWORD_COMMAND|TLS_KEY|AUTHORITY_KEY|OPERATOR_TOKEN|NOTIFY_SECRET|S3_(ENDPOINT|ACCESS_KEY_ID|SECRET_ACCESS_KEY))$/;

const SYNONYMS = new Map([
  ...["true", "yes", "1", "enabled"].map((word) => [word, "on"] as const),
  ...["false", "no", "0", "disabled"].map((word) => [word, "off"] as const),
]);

/** Docker's --env-file and a JSON configuration pass on the quotes that a shell would remove. */
const unquoted = (value: string): string => /^(?:"([^"]*)"|'([^']*)')$/.exec(value)?.slice(1).join("") ?? value;

/** `presets/NAME.env` is found from any folder. */
function shippedIfMissing(file: string): string {
  if (!/^presets\/[\w-]+\.env$/.test(file) || existsSync(file)) return file;
  const shipped = join(dirname(createRequire(import.meta.url).resolve("belay/package.json")), file);
  return existsSync(shipped) ? shipped : file;
}

/** The environment, under an optional dotenv file. The file wins, since it was named for this very command. */
export class Variables {
  readonly #layers: { values: Environment; where: string; folder: string }[];
  readonly #expanded: ReadonlySet<string> = new Set();

  constructor(env: Environment, configFile?: string, optional?: RegExp) {
    this.#layers = [{ values: env, where: "", folder: process.cwd() }];
    if (configFile === undefined) return;
    const file = shippedIfMissing(configFile);
    const { values, expanded } = readSettingsFile(file, env, optional);
    this.#layers.unshift({ values, where: ` in ${configFile}`, folder: dirname(file) });
    this.#expanded = expanded;
  }

  /** For what an agent's host starts. It lacks the variables that the file's secrets refer to, and that is as meant. */
  static besideAgent(configFile?: string): Variables {
    return new Variables(process.env, configFile, SECRET_SETTING);
  }

  /** Every variable that is set, but for those that only fill in another's value. */
  given(): GivenVariable[] {
    return this.#layers.flatMap(({ values, where }) =>
      Object.entries(values).flatMap(([name, value = ""]) =>
        value.trim() && !this.#expanded.has(name)
          ? [{ name, label: name + where, value: value.trim(), isInFile: where !== "" }]
          : [],
      ),
    );
  }

  /** Every variable, those of the settings file over the environment's. */
  all(): Environment {
    return Object.assign({}, ...this.#layers.map(({ values }) => values).toReversed());
  }

  /** The first of these names that is set. A blank value counts as not set. */
  named(...names: string[]): Variable | undefined {
    for (const { values, where, folder } of this.#layers) {
      for (const name of names.filter((candidate) => Object.hasOwn(values, candidate))) {
        const given = values[name]?.trim() ?? "";
        const value = name.endsWith("_COMMAND") || where ? given : unquoted(given);
        if (value) return { label: name + where, value, folder };
      }
    }
    return undefined;
  }

  /** `setting("GATE")` is BELAY_GATE, or else GMONK_GATE. */
  setting(name: string): Variable | undefined {
    return this.named(...PREFIXES.map((prefix) => prefix + name));
  }

  parsed<T>(name: string, expected: string, parseValue: (text: string) => T | undefined): T | undefined {
    const variable = this.setting(name);
    if (!variable) return undefined;
    const value = parseValue(variable.value);
    if (value !== undefined) return value;
    throw new UsageError(`${variable.label} is "${variable.value}", but must be ${expected}.`);
  }

  choice<const T extends string>(name: string, choices: readonly T[]): T | undefined {
    const expected = `one of: ${choices.join(", ")}`;
    return this.parsed(name, expected, (text) => {
      const word = text.toLowerCase();
      return choices.find((choice) => choice === (SYNONYMS.get(word) ?? word));
    });
  }

  path(name: string): string | undefined {
    const variable = this.setting(name);
    if (!variable) return undefined;
    const path = variable.value.replace(/^(~|\$HOME|\$\{HOME\})(?=\/|$)/, () => homedir());
    if (/^[~$]/.test(path))
      throw new UsageError(`${variable.label} is "${path}", which no shell has expanded. Give the path in full.`);
    return resolve(variable.folder, path);
  }
}
