import fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { printable, printableJson } from "../../base/text.ts";
import { progressLine } from "../../cli/prompt.ts";
import { runEnvironment, withoutCredentials } from "../../cli/run-environment.ts";
import { formatTime, parseTime } from "../../cli/time.ts";
import { changeLine, conflictLines } from "../../cli/views/rows.ts";

test("an agent's text cannot redraw or reorder the terminal, and other scripts stay as they are", () => {
  expect(printable("a\u001b[2J\r\n\u009b\u202eb")).toBe(String.raw`a\u001b[2J\r\n\u009b\u202eb`);
  expect(printable("naïve 東京 שלום 👩‍👧")).toBe("naïve 東京 שלום 👩‍👧");
});

test("printable JSON parses to the same value", () => {
  const text = fc.string({ unit: fc.constantFrom("a", "\\", '"', "\n", "\u007f", "\u009b", "\u202e", "\u2028", "😀") });
  const property = fc.property(text, (value) => {
    const json = printableJson([value]);
    expect(JSON.parse(json)).toEqual([value]);
    expect(json).not.toMatch(/[\u007f\u009b\u202e\u2028]/);
  });
  fc.assert(property, { seed: 51 });
});

test("a row diff tells NULL from the text NULL, and shows only the columns that change", () => {
  const [from, to] = [null, "NULL"].map((note) => ({ id: "1", note, total: "5" }));
  expect(changeLine({ table: "public.orders", key: { id: "1" }, from, to })).toBe(
    "~ public.orders (id=1) note: NULL → 'NULL'",
  );
});

test("a conflict in a wide row shows the columns that differ", () => {
  const before = { id: "1", ...Object.fromEntries(Array.from("abcdefghi", (name) => [name, "0"])) };
  const versions = { before, agent: { ...before, h: "1" }, current: { ...before, h: "2" } };
  const lines = conflictLines({ kind: "cell-rewritten", table: "t", key: { id: "1" }, reason: "", ...versions });
  expect(lines.slice(1).map((line) => line.trim())).toEqual(["before   h=0", "agent    h=1", "current  h=2"]);
});

test("the progress bar shows a share and a clock, even before the total is known", () => {
  expect(progressLine({ phase: "restoring", done: 5, total: 10 }, 3.7)).toMatch(/^\[#{12} {12}\] 50% restoring, 3 s$/);
  expect(progressLine({ phase: "starting", done: 0, total: 0 }, 0)).toContain("] 0% starting");
});

test("--since takes back the times that Belay and Postgres print, and nothing ambiguous", () => {
  const moment = "2030-01-31T13:30:05.000Z";
  for (const text of [formatTime(moment), moment, "2030-01-31 14:30:05+01"])
    expect(parseTime(text).toJSON()).toBe(moment);
  vi.setSystemTime(new Date(2030, 0, 31, 15));
  onTestFinished(() => void vi.useRealTimers());
  expect(parseTime("14:30").getHours()).toBe(14);
  expect(() => parseTime("23:50")).toThrow("still to come");
  expect(parseTime("2h ago") < parseTime("1h")).toBe(true);
  for (const text of ["01/02/2030", "2030-02-30", "10", "25:00", "yesterday"])
    expect(() => parseTime(text)).toThrow("duration");
});

test("a wrapped command keeps its environment, except what holds the real credentials", () => {
  const backend = "postgresql://postgres:postgres@127.0.0.1/shop";
  const kept = { PATH: "/usr/lib/postgresql/15/bin", DB_USER: "postgres", BELAY_HOME: "/state" };
  const secret = {
    GMONK_ADMIN_URL: "postgresql://admin@127.0.0.1/shop",
    DIRECT_URL: "postgres://postgres:postgres@localhost/shop?schema=public",
    JDBC: "jdbc:postgresql://localhost/shop?password=postgres",
    DB_PASSWORD: "postgres",
    PGHOSTADDR: "127.0.0.1",
    PGSERVICE: "live",
  };
  expect(withoutCredentials({ ...kept, ...secret }, [backend])).toEqual(kept);
});

test("a run's URL reaches a gateway that listens everywhere, whatever the database is called", () => {
  const { DATABASE_URL } = runEnvironment({ id: "run_1", verifier: null }, "pw", {
    host: "::",
    sqlPort: 7432,
    tls: true,
    database: "my shop",
  });
  expect(DATABASE_URL).toBe("postgresql://run_1:pw@[::1]:7432/my%20shop?sslmode=require");
});
