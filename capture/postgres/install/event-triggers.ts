import type pg from "pg";
import { runBy } from "./diagnosis.ts";
import { rowsOf } from "../query.ts";

interface EventTrigger {
  name: string;
  owner: string;
  owned: boolean;
  routine: string;
}

/** The event trigger that raised this error, if one did. Postgres names only its function, in the error's context. */
export async function objector(client: pg.Client, { where = "" }: pg.DatabaseError) {
  const found = (await rowsOf<EventTrigger>(client, "install/event-triggers")).filter(({ routine }) =>
    [".", " "].some((before) => where.includes(before + routine)),
  );
  if (found.length === 0) return undefined;
  const others = found.find(({ owned }) => !owned);
  const disable = found.map(({ name }) => `ALTER EVENT TRIGGER ${name} DISABLE;`).join(" ");
  return {
    name: `event trigger ${found.map(({ name }) => name).join(" or ")}`,
    mend: `${runBy(others?.owner ?? false, disable)} /* Then run "belay install", and enable it again. */`,
  };
}
