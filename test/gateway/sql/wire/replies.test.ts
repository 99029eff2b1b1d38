import fc from "fast-check";
import { expect, test } from "vitest";
import { message } from "../../../../gateway/sql/wire/encode.ts";
import { Replies } from "../../../../gateway/sql/wire/replies.ts";

const reply = (type: string) => (type === "Z" ? message("Z", Buffer.from("I")) : message(type));

test("a notification in the middle of the gateway's own query is the client's", () => {
  const replies = new Replies();
  replies.expect("Q", { route: () => undefined });
  expect(["T", "A", "S", "C", "Z"].filter((type) => replies.route(reply(type)))).toEqual(["A", "S"]);
});

test("after an error, nothing is worth sending until Sync", () => {
  const replies = new Replies();
  replies.expect("P");
  replies.route(reply("E"));
  expect(["B", "Q", "S", "P"].map((type) => replies.expect(type))).toEqual([false, false, true, true]);
});

test("COPY lasts until the client ends it or the server fails it", () => {
  for (const end of [(replies) => replies.expect("c"), (replies) => replies.route(reply("E"))]) {
    const replies = new Replies();
    replies.expect("Q");
    replies.route(reply("G"));
    expect(replies.copyingIn).toBe(true);
    end(replies);
    expect(replies.copyingIn).toBe(false);
  }
});

test("each message of a pipeline learns its own outcome, however late the server answers", () => {
  const answers = {
    P: ["1"],
    B: ["2"],
    D: ["t", "T"],
    E: ["D", "N", "C"],
    C: ["3"],
    Q: ["T", "C", "C", "Z"],
    S: ["Z"],
  };
  const step = fc.record({
    type: fc.constantFrom(...Object.keys(answers)),
    fails: fc.boolean(),
    caughtUp: fc.boolean(),
  });
  const property = fc.property(fc.array(step, { size: "medium" }), (steps) => {
    const replies = new Replies();
    const [heard, happened, unread]: string[][] = [[], [], []];
    let skipping = false;
    for (const [at, { type, fails, caughtUp }] of [...steps, { type: "S", fails: false, caughtUp: true }].entries()) {
      replies.expect(type, { finish: (outcome) => (heard[at] = outcome) });
      skipping &&= type !== "S";
      happened.push(skipping ? "skipped" : fails ? "failed" : "done");
      const endsReady = type === "Q" || type === "S";
      if (!skipping) unread.push(...(fails ? (endsReady ? ["E", "Z"] : ["E"]) : answers[type]));
      skipping ||= fails && !endsReady;
      if (caughtUp) for (const answer of unread.splice(0)) replies.route(reply(answer));
    }
    expect(heard).toEqual(happened);
    expect(replies).toMatchObject({ settled: true, readiesOwed: 0, batchOpen: false });
  });
  fc.assert(property, { seed: 1 });
});
