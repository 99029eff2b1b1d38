import { isDeepStrictEqual } from "node:util";
import pg from "pg";
import { Failure } from "../../base/errors.ts";
import { sqlFiles } from "../../base/sql-file.ts";
import { paint, table } from "../output.ts";
import type { DemoSample } from "./sample.ts";
import type { Screen } from "./screen.ts";

const sql = sqlFiles(new URL("sql/", import.meta.url));

const REFUSED = "42501";

/** Every answer on the screen is Postgres's or Belay's own. It throws if the ending is not true. */
export async function play(screen: Screen, { run, agent, application, actions, belay }: DemoSample) {
  const rowsOf = async (query: string) =>
    (await application.query<{ row: string }>(sql(query))).rows.map(({ row }) => row);

  async function send(who: string, client: pg.Client, statement: string): Promise<void> {
    await screen.type(`${who}>`, sql(statement));
    const answer = await client.query(sql(statement)).then(
      (results) => [results].flat().map(({ command, rowCount }) => `${command} ${rowCount ?? ""}`.trim()),
      (error: unknown) => {
        if (!(error instanceof pg.DatabaseError) || error.code !== REFUSED) throw error;
        return [paint("red", `ERROR:  ${error.message}`), `HINT:   ${error.hint}`];
      },
    );
    await screen.result(answer);
  }

  async function operate(...words: string[]): Promise<void> {
    await screen.type("you$", `belay ${words.join(" ")}`);
    await screen.result(await belay(words));
  }

  async function showShop(): Promise<void> {
    const { fields, rows } = await application.query<string[]>({ text: sql("overview"), rowMode: "array" });
    const headings = fields.map(({ name }) => name);
    await screen.result(["", ...table(headings, rows)]);
  }

  const prices = await rowsOf("prices");
  await screen.say(
    "An agent is let loose on a shop. Belay commits a write only after it has run and checked its undo.",
  );
  await showShop();

  await screen.scene("The agent forgets its WHERE clause.");
  await send("agent", agent, "careless-delete");

  await screen.scene("It takes the prices for cents. That can be undone, so it commits.");
  await send("agent", agent, "mistake");

  await screen.scene("Customers go on buying, and someone fixes one price by hand. A backup would lose both.");
  await send("shop", application, "purchases");
  await send("staff", application, "fix");
  await showShop();

  await screen.scene("You ask what happened because of it.");
  await operate("impact", run);

  await screen.scene("The sales are no obstacle to an undo. The fix is, so the choice is yours.");
  await operate("undo", run, "--dry-run");

  await screen.scene("You keep the fix, and undo the rest.");
  const kept = await rowsOf("kept-rows");
  await operate("undo", run, "--on-conflict", "skip", "--yes");
  await showShop();

  const after = new Set(await rowsOf("kept-rows"));
  if (!isDeepStrictEqual(await rowsOf("prices"), prices) || !kept.every((row) => after.has(row)))
    throw new Failure("The undo did not leave the shop as it should be.");
  await screen.say(
    "",
    paint("green", "The prices are back. The sales, the fix and the price history are kept, and the repair is logged."),
  );
  return { run, rowsCompared: prices.length + kept.length, actions: await actions() };
}
