import { expect, onTestFinished, test } from "vitest";
import { Controller } from "../../../recovery/machines/controller.ts";
import { Registry } from "../../../recovery/machines/registry.ts";
import { refusalOf, startObjects } from "../../gateway/object/scene.ts";
import { log } from "./scene.ts";

test("the retry of an S3 write that got no answer waits for the store's word", async () => {
  const s = await startObjects({ faulty: true, limits: { landingMs: 500 } });
  const { ledger } = s;
  const controller = new Controller(new Registry(), {
    ledger,
    resources: async () => s.resources,
    log,
    settings: { httpPort: 0 },
  }).start();
  onTestFinished(() => controller.close());
  async function lose(key, body, fault) {
    s.relay.on(new RegExp(`^PUT /${s.Bucket}/${key}`), fault);
    await expect(s.put(key, body)).rejects.toMatchObject({ $fault: "server" });
  }

  for (const [key, size] of [
    ["short", 10],
    ["streamed", 200_000],
  ] as const) {
    await lose(key, Buffer.alloc(size, "a"), ({ land, drop }) => land().then(drop));
    await expect.poll(() => refusalOf(s.put(key, Buffer.alloc(size, "a")))).toContain("which was applied");
    expect(s.relay.seen.filter((line) => line.startsWith(`PUT /${s.Bucket}/${key}`))).toHaveLength(1);
    await s.put(key, Buffer.alloc(size, "b"));
  }

  await lose("dropped", "text", ({ drop }) => drop());
  await expect.poll(async () => (await ledger.machines.current()).at(-1)?.retry, { timeout: 5000 }).toBe("free");
  await s.put("dropped", "text");
  expect(await s.bodies()).toMatchObject({ dropped: "text" });

  await s.put("dropped", "other text");
  await lose("dropped", "text", ({ drop }) => drop());
  const afterSuccess = (await ledger.machines.current()).slice(-2);
  expect(afterSuccess.map(({ memory }) => memory.attempts)).toEqual([1, 1]);
  expect(afterSuccess[0]!.request).toBe(afterSuccess[1]!.request);
});
