import { writeFileSync } from "node:fs";
import { databaseSettingsIn } from "../../base/database-settings.ts";
import { messageOf, UsageError } from "../../base/errors.ts";
import type { Variables } from "../../base/variables.ts";

/** What the logins and the ledger need besides, so that the file works in any terminal. */
const CARRIED = [
  "BACKEND_PASSWORD_COMMAND",
  "ADMIN_URL",
  "ADMIN_PASSWORD_COMMAND",
  "LEDGER_URL",
  "LEDGER_PASSWORD_COMMAND",
];

const quoted = (value: string): string => `'${value.replaceAll("'", `'"'"'`)}'`;

interface Choices {
  /** A URL, or the variable that holds one. */
  backend: { url: string } | { variable: string };
  mode: string;
  /** Unset for the default one. */
  home?: string;
}

/** Only its owner can read it, and an existing file is never replaced. */
export function writeSettingsFile(file: string, { backend, mode, home }: Choices, variables: Variables): void {
  const further = databaseSettingsIn(variables.given()).map(({ setting }) => setting);
  const names = [...new Set([...CARRIED, ...further])];
  const carried = [...names.map((name) => [name, variables.setting(name)?.value]), ["HOME", home]];
  const lines = [
    "# Belay's settings. They lead to the real database: keep this file from agents, and out of version control.",
    `BELAY_BACKEND_URL=${"url" in backend ? quoted(backend.url) : `"\${${backend.variable}}"`}`,
    ...carried.flatMap(([name, value]) => (value === undefined ? [] : [`BELAY_${name}=${quoted(value)}`])),
    "# guarantee commits only what it has proved it can undo. advise refuses only what a rule blocks.",
    `BELAY_GATE=${mode}`,
  ];
  try {
    writeFileSync(file, `${lines.join("\n")}\n`, { flag: "wx", mode: 0o600 });
  } catch (error) {
    const exists = (error as NodeJS.ErrnoException).code === "EEXIST";
    throw new UsageError(
      exists ? `${file} exists already. Name another with --file.` : `Cannot write ${file}: ${messageOf(error)}`,
    );
  }
}
