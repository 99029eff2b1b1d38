import { expect, onTestFinished, test, vi } from "vitest";
import { Recent } from "../../../base/recent.ts";
import { writeBlockersOf } from "../../../gateway/path/write-blockers.ts";
import { anAction, startHome } from "../../recovery/fence/scene.ts";

function stoppedClock() {
  const clock = vi.spyOn(performance, "now").mockReturnValue(0);
  onTestFinished(() => clock.mockRestore());
  return (now) => clock.mockReturnValue(now);
}

test("an answer is renewed ahead, and is not given once it is old, failed or forgotten", async () => {
  const setClock = stoppedClock();
  const questions: { resolve: (value: string) => void; reject: (error: Error) => void }[] = [];
  const recent = new Recent(100, () => new Promise<string>((resolve, reject) => questions.push({ resolve, reject })));
  const first = recent.get();
  questions[0].resolve("a");
  await first;
  setClock(80);
  expect([recent.get(), recent.get(), questions.length]).toEqual(["a", "a", 2]);
  setClock(101);
  const second = recent.get();
  questions[1].resolve("b");
  expect([await second, recent.get()]).toEqual(["b", "b"]);

  setClock(160);
  expect(recent.get()).toBe("b");
  questions[2].reject(new Error("gone"));
  await Promise.resolve();
  await expect(recent.get()).rejects.toThrow("gone");

  setClock(300);
  const overtaken = recent.get();
  recent.forget();
  questions[3].resolve("stale");
  await overtaken;
  expect(recent.get()).toBeInstanceOf(Promise);
});

test("while writes flow none waits for the ledger, and each still learns of a freeze and of an unknown outcome", async () => {
  const [{ ledger, run }, setClock] = [await startHome(), stoppedClock()];
  const probe = vi.spyOn(ledger, "withLease");
  await writeBlockersOf(ledger);
  for (let now = 200; now <= 2000; now += 200) {
    setClock(now);
    expect(writeBlockersOf(ledger)).toMatchObject({ fenceOrFreeze: undefined, unknownOutcomes: [] });
    await new Promise(setImmediate);
  }
  expect(probe).toHaveBeenCalledTimes(3);
  await ledger.machines.open(anAction(run, { status: "unknown" }), "digest", {} as never);
  expect((await writeBlockersOf(ledger))?.unknownOutcomes).toHaveLength(1);
  await ledger.freeze();
  setClock(2251);
  expect((await writeBlockersOf(ledger))?.fenceOrFreeze).toContain("frozen");
});
