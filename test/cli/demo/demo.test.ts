import { existsSync, readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { commandLine } from "../belay.ts";
import { scratchFolder } from "../../support/folder.ts";

test("the demo plays its story, heeds none of the user's settings, and leaves nothing behind", async () => {
  const temporary = scratchFolder();
  const belay = commandLine({ TMPDIR: temporary, BELAY_GATE: "off", BELAY_BACKEND_URL: "not a URL" });
  const { status, stdout, stderr } = await belay.run("demo", "--json");

  expect(status, stderr).toBe(0);
  expect(JSON.parse(stdout).actions).toMatchObject([
    { status: "blocked" },
    { status: "undone", proof: { drilled: true } },
    { status: "undone", proof: { drilled: true } },
  ]);
  // Customers, orders, and the harness's price and stock.
  const overviews = stderr.match(/^ +\d+ +\d+ +[\d.]+ +\d+$/gm)?.map((line) => line.trim().replaceAll(/ +/g, " "));
  expect(overviews).toEqual(["8 24 74.50 31", "7 21 75 31", "7 22 75 30", "8 25 74.50 30"]);
  expect(stderr).not.toContain("\u001B");
  expect([readdirSync(temporary), existsSync(belay.home)]).toEqual([[], false]);
});
