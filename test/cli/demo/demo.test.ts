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
    { status: "partly-undone", proof: { drilled: true } },
  ]);
  // Each time that the shop is shown: a price, the stock, and how often the price was logged.
  const shown = (product) =>
    [...stderr.matchAll(new RegExp(`^ +${product} +([\\d. ]+)$`, "gm"))].map(([, line]) => line.replaceAll(/ +/g, " "));
  expect(shown("Harness")).toEqual(["74.50 31 0", "0.75 30 1", "74.50 30 2"]);
  expect(shown("Rope, 60 m")).toEqual(["189.00 14 0", "179.00 14 2", "179.00 14 2"]);
  expect(stderr).toMatch(/public.products: 3 rows[^]*public.order_items: 2 rows[^]*paid=0.75[^]*price_history +3/);
  expect(stderr).not.toContain("\u001B");
  expect([readdirSync(temporary), existsSync(belay.home)]).toEqual([[], false]);
});
