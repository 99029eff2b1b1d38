import { expect, test } from "vitest";
import { cases, PAUSE_KINDS } from "./cases.ts";
import { makeProject } from "./project.ts";

const { read, kinds } = makeProject();

test.each(cases("reads"))("only reads: %s", (command) => {
  expect(read(command)).toMatchObject({ readOnly: true, pauses: [], opaque: [], touches: [] });
});

test.each(cases("passes"))("passes, and is no mere read: %s", (command) => {
  expect(read(command)).toMatchObject({ readOnly: false, pauses: [] });
});

test.each(PAUSE_KINDS.flatMap((kind) => cases(kind).map((command) => [kind, command])))(
  "pauses as %s: %s",
  (kind, command) => {
    expect(kinds(command)).toContain(kind);
  },
);

test.each(cases("everyday"))("everyday work does not pause: %s", (command) => {
  expect(read(command).pauses).toEqual([]);
});
