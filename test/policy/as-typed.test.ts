import { homedir } from "node:os";
import { expect, test } from "vitest";
import { parsePolicyFile } from "../../policy/file.ts";
import { missingTables } from "../../policy/missing-tables.ts";
import { effect, judge, policyOf } from "./judge.ts";

const file = (path) => ({ tool: "shell", op: "select", subject: path, path });
const object = (key) => ({ tool: "s3", op: "delete", subject: key, bucket: "files", key });
const row = (table) => effect("delete", table);
const blocks = (match, one) =>
  judge([one], { policy: policyOf([{ id: "r", match, verdict: "block" }]) }).verdict === "block";

test.each([
  [{ table: "orders,payments" }, row("payments"), row("pay")],
  [{ table: "public.orders, public.payments" }, row("payments"), row("pay")],
  [{ table: "{orders, payments}" }, row("payments"), row("pay")],
  [{ table: "orders|payments" }, row("orders"), row("pay")],
  [{ table: '"a,b"' }, row("a,b"), row("a")],
  [{ table: "pay%" }, row("payments"), row("orders")],
  [{ op: "update, delete" }, row("orders"), effect("insert")],
  [{ tool: "postgres" }, row("orders"), object("a")],
  [{ tool: "Bash" }, file("/p/a"), row("orders")],
  [{ tool: "mcp__github__delete_repo" }, { ...row("a"), tool: "delete_repo" }, row("a")],
  [{ path: "secrets/" }, file("/p/secrets/deep/key"), file("/p/secrets.txt")],
  [{ path: "secrets/" }, file("/p/secrets"), file("/p/mysecrets/key")],
  [{ path: "secrets" }, file("/p/secrets/key"), file("/p/secrets2")],
  [{ path: "src/**/*.ts" }, file("/p/src/a.ts"), file("/p/lib/a.ts")],
  [{ path: "**/.env" }, file("/p/.env"), file("/p/a.env")],
  [{ path: ".env, *.pem" }, file("/p/a.pem"), file("/p/a.txt")],
  [{ path: "$HOME/.ssh" }, file(`${homedir()}/.ssh/id`), file("/p/.ssh/id")],
  [{ key: "/backups/" }, object("backups/1"), object("backups2")],
  [{ bucket: "logs, files" }, object("a"), row("a")],
])("%j matches as meant", (match, meant, other) => {
  expect([blocks(match, meant), blocks(match, other)]).toEqual([true, false]);
});

test("each table of a rule that the database lacks is named, with the nearest", () => {
  const rules = [{ id: "keep", match: { table: ["orders, paymnets", "ord*", "billing.order"] }, verdict: "block" }];
  const tables = ["orders", "payments"].map((name) => ({ schema: "public", name }));
  expect(
    missingTables(
      { file: parsePolicyFile("p.json", JSON.stringify({ rules, tables: { paymnts: { role: "log" } } })) },
      tables,
    ),
  ).toEqual([
    'Rule "keep" names the table paymnets, which matches none. The nearest is payments.',
    'Rule "keep" names the table billing.order, which matches none. The nearest is public.orders.',
    'The key "tables" names the table paymnts, which matches none. The nearest is payments.',
  ]);
});
