import { dirname } from "node:path";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { programFrom } from "../../support/conda-forge.ts";
import { makeProject } from "./project.ts";

const { home, root, read } = makeProject();
const readWith = (PATH: string) => (command: string) =>
  read(command, { shell: "powershell", env: { HOME: home, PATH } });
const [withParser, withoutParser] = [readWith(dirname(programFrom("powershell", "pwsh"))), readWith("")];
const FILTER = "$big = gci lib | Where-Object { $_.Length -gt 5 -and $_.Name -ne 'é; Remove-Item x' } 2>$null; $big";

test.each(["Get-ChildItem -Recurse lib | Select-String 'Remove-Item; x'", "git status; PWD"])(
  "a plain read needs no parser: %s",
  (command) => {
    expect(withoutParser(command).readOnly).toBe(true);
  },
);

test.each([
  "Remove-Item out",
  "ls; rm out",
  "gci | % Delete",
  "gci | foreach Delete",
  "gc a > b",
  "echo $(rm a)",
  'echo "$(rm a)"',
  "ls\nrm a",
  "git push -f",
  "gci | Out-File a",
  "echo 'a\u2019; rm b; \u2018'",
  FILTER,
])("anything else asks without the parser: %s", (command) =>
  expect(withoutParser(command).pauses).toMatchObject([{ kind: "unresolved" }]),
);

test("reads are effects", () => {
  expect(withoutParser("cd lib; Get-Content ..\\.env").effects).toMatchObject([
    { op: "select", path: join(root, ".env") },
  ]);
});

test("the parser tells a filter from a write", () => {
  expect(withParser(FILTER)).toMatchObject({ readOnly: true, pauses: [] });
});

test("the parser finds a command in a string and a method call, and runs neither", () => {
  const file = join(root, "made");
  const { pauses } = withParser(`echo "$(New-Item ${file})"; [IO.File]::Create('${file}')`);
  expect(pauses.map(({ reason }) => reason)).toEqual([
    expect.stringContaining("[IO.File]::Create"),
    expect.stringContaining("New-Item"),
  ]);
  expect(existsSync(file)).toBe(false);
});

test("what the parser rejects asks", () => {
  expect(withParser("gci | ? { $_").pauses[0]?.reason).toContain("could not be parsed");
});
