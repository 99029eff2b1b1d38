import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { scratchFolder } from "../support/folder.ts";
import { startGateway } from "../support/gateway.ts";
import { commandLine } from "./belay.ts";

const SETUP = `
  create table product (id int primary key, price numeric);
  create table sale (product int references product, "=buyer" text);
  insert into product values (1, 100)`;

const BUYERS = [
  ['=HYPERLINK("x")', `"'=HYPERLINK(""x"")"`],
  ["-2+3", `"'-2+3"`],
  ["@a", `"'@a"`],
  ["-5.10", `"-5.10"`],
  ["Zoë, \u2028\r\n\u001B[2J", `"Zoë, \u2028\r\n\u001B[2J"`],
  ["", `""`],
  [null, ""],
];

test("the CSV has every row, and text stays text there and on the screen", async () => {
  await using shop = await startGateway(SETUP);
  await shop.agent.query("update product set price = 1 where id = 1");
  await shop.direct.query("insert into sale select 1, unnest($1::text[])", [BUYERS.map(([name]) => name)]);
  await shop.direct.query("update product set price = 99");
  const belay = commandLine({ BELAY_HOME: shop.settings.home, BELAY_BACKEND_URL: shop.owner.url });
  const file = join(scratchFolder(), "buyers.csv");

  const { status, stdout, stderr } = await belay.run("impact", shop.run, "--csv", file);
  expect(status, stderr).toBe(0);
  expect(stdout).toMatch(/price: 1 → 99[^]*public.sale: 7 rows[^]*2 more rows[^]*plain reads[^]*Wrote 8 rows/);
  expect(stdout).toContain("\\r\\n\\u001b[2J");
  expect(readFileSync(file, "utf8")).toBe(
    [
      `\uFEFF"belay_finding","belay_table","belay_note","id","price","product","'=buyer"`,
      `"edited","public.product","changed price","1","99",,`,
      ...BUYERS.map(([, cell]) => `"referencing","public.sale",,,,"1",${cell}`),
      "",
    ].join("\r\n"),
  );
  expect(statSync(file).mode & 0o077).toBe(0);

  for (const [words, cause] of [
    [["run_none"], "There is no run, manifest or action run_none"],
    [[shop.run, "--csv", join(file, "below.csv")], "Give --csv another path"],
  ] as const)
    expect(await belay.run("impact", ...words)).toMatchObject({ status: 2, stderr: expect.stringContaining(cause) });
});
