import { Logger, quickAddJob, runMigrations, runOnce } from "graphile-worker";
import PgBoss from "pg-boss";
import { expect, test } from "vitest";
import { startGateway } from "../support/gateway.ts";
import { expectUndone, expectUndoneAndRepeated, GUARANTEE } from "./scene.ts";

const LETTER = { to: "ann@example.com" };

async function graphileWorker(connectionString: string) {
  const errors: string[] = [];
  const logger = new Logger(() => (level, message) => {
    if (/error|warn/.test(level)) errors.push(message);
  });
  const options = { connectionString, logger, noHandleSignals: true };
  const sent: unknown[] = [];
  await runMigrations(options);
  await quickAddJob(options, "mail", LETTER);
  await runOnce(options, { mail: (letter) => void sent.push(letter) });
  expect({ sent, errors }).toEqual({ sent: [LETTER], errors: [] });
}

async function pgBoss(connectionString: string) {
  const errors: Error[] = [];
  const boss = new PgBoss({ connectionString }).on("error", (error) => errors.push(error));
  try {
    await boss.start();
    await boss.createQueue("mail");
    const id = await boss.send("mail", LETTER);
    await boss.work("mail", async ([{ data }]) => data);
    await expect.poll(() => boss.getJobById("mail", id!)).toMatchObject({ state: "completed", output: LETTER });
  } finally {
    await boss.stop({ graceful: false });
  }
  expect(errors).toEqual([]);
}

test("graphile-worker installs itself and runs a job, is undone, and does so again", async () => {
  await using shop = await startGateway("", GUARANTEE);
  await expectUndoneAndRepeated(shop, graphileWorker);
  expect(await shop.direct.query("select from graphile_worker.jobs")).toEqual([]);
});

test("pg-boss installs itself, makes a queue and works a job, is undone, and does so again", async () => {
  await using shop = await startGateway("", GUARANTEE);
  await expectUndoneAndRepeated(shop, pgBoss);
});

test("in advise mode, the table that pg-boss makes for a queue is known for the run's own", async () => {
  await using shop = await startGateway("", { BELAY_GATE: "advise" });
  await expectUndone(shop, pgBoss);
});
