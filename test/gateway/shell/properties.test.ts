import fc from "fast-check";
import { expect, test } from "vitest";
import { cases, PAUSE_KINDS } from "./cases.ts";
import { makeProject } from "./project.ts";

const { read } = makeProject();
const RUNS = { seed: 7, numRuns: 500 };
const quoted = (text: string) => `'${text.replaceAll("'", `'\\''`)}'`;
const paused = fc.constantFrom(...PAUSE_KINDS.flatMap(cases));

const wrapping = fc.constantFrom<(code: string) => string>(
  (code) => `(\n${code}\n)`,
  (code) => `{\n${code}\n} 2>/dev/null`,
  (code) => `echo "$(\n${code}\n)"`,
  (code) => `if test -e a; then\n${code}\nfi`,
  (code) => `until test -e a; do\n${code}\ndone`,
  (code) => `run${code.length}() {\n${code}\n}; run${code.length}`,
  (code) => `bash -c ${quoted(code)}`,
  (code) => `eval ${quoted(code)}`,
  (code) => `env A=1 timeout 5 sh -c ${quoted(code)}`,
  (code) => `printf %s ${quoted(code)} | sh`,
  (code) => `code=${quoted(code)}; eval "$code"`,
  (code) => `find todo.txt -exec sh -c ${quoted(code)} \\;`,
  (code) => `bash <<'END${code.length}'\n${code}\nEND${code.length}`,
);

test("wrapping a paused command never makes it pass", () => {
  fc.assert(
    fc.property(paused, fc.array(wrapping, { minLength: 1, maxLength: 3 }), (command, wrappings) => {
      const wrapped = wrappings.reduce((code, wrap) => wrap(code), command);
      expect(read(wrapped).pauses, wrapped).not.toEqual([]);
    }),
    RUNS,
  );
});

test("however its letters are quoted, a command reads the same", () => {
  const styles = [
    (c: string) => c,
    (c: string) => `'${c}'`,
    (c: string) => `"${c}"`,
    (c: string) => `\\${c}`,
    (c: string) => `$'\\x${c.charCodeAt(0).toString(16)}'`,
  ];
  const plain = PAUSE_KINDS.flatMap(cases).filter(
    (command) => /^[\w ./:-]+$/.test(command) && !command.startsWith("if "),
  );
  fc.assert(
    fc.property(fc.constantFrom(...plain), fc.infiniteStream(fc.constantFrom(...styles)), (command, choices) => {
      expect(read(command.replace(/\S/g, (letter) => choices.next().value(letter)))).toEqual(read(command));
    }),
    RUNS,
  );
});

test("a paused command that is only printed is a read", () => {
  fc.assert(
    fc.property(paused, (command) => read(`echo ${quoted(command)}`).readOnly),
    RUNS,
  );
});

test("any text gives a reading, with no internal fault and no internal mark", () => {
  const pieces = [...PAUSE_KINDS, "passes", "reads"].flatMap(cases).flatMap((command) => command.split(" "));
  const soup = fc.array(fc.constantFrom(...pieces), { maxLength: 8 }).map((words) => words.join(" "));
  const cut = fc.tuple(paused, fc.nat(60), soup).map(([command, at, rest]) => command.slice(0, at) + rest);
  fc.assert(
    fc.property(fc.oneof(fc.string({ unit: "binary" }), soup, cut), (text) => {
      expect(JSON.stringify(read(text))).not.toMatch(/could not be followed|[\uFDD0-\uFDEF]/);
    }),
    { ...RUNS, numRuns: 2000 },
  );
});
