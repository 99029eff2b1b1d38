import { once } from "node:events";
import { type AddressInfo, connect, createServer } from "node:net";
import { buffer } from "node:stream/consumers";
import { setImmediate as turn } from "node:timers/promises";
import fc from "fast-check";
import { expect, test } from "vitest";
import { ClientFrames, typeOf } from "../../../../gateway/sql/wire/frames.ts";
import { loneBatch } from "../../../../gateway/sql/wire/lone-messages.ts";
import { decodeBind, executedPortal } from "../../../../gateway/sql/wire/messages.ts";
import { Outbox } from "../../../../gateway/sql/wire/outbox.ts";
import { adopt, readFrom } from "../../../../gateway/sql/wire/sockets.ts";
import { bind, close, describe, execute, parse, query, SYNC } from "../session/wire-client.ts";

test.each(["withheld", "not read"])("lent bytes that are %s for a while arrive as they were", async (delay) => {
  const filler = Buffer.alloc(delay === "withheld" ? 1 : 2 ** 25);
  let received = 0;
  await using echo = createServer({ pauseOnConnect: true }, (accepted) => {
    const socket = adopt(accepted);
    const outbox = new Outbox(socket, () => {});
    outbox.add(filler);
    if (delay === "withheld") outbox.withhold();
    readFrom(socket, (bytes) => {
      received += bytes.length;
      outbox.add(bytes);
      if (bytes.includes("!")) outbox.release();
      outbox.flush();
      if (bytes.includes("!")) socket.end();
    });
  });
  await once(echo.listen(0, "127.0.0.1"), "listening");
  const client = connect((echo.address() as AddressInfo).port, "127.0.0.1").setNoDelay(true);

  let sent = "";
  for (const piece of ["one", "two".repeat(3000), "three".repeat(9000), "four", "five", "!"]) {
    client.write(piece);
    sent += piece;
    await expect.poll(() => turn(received), { interval: 1 }).toBe(sent.length);
  }
  expect((await buffer(client)).subarray(filler.length).toString()).toBe(sent);
});

test("bytes are taken for a lone batch only if their messages are just that", () => {
  const name = fc.constantFrom("", "", "", "a");
  const stray = fc.constantFrom(query("delete from t"), execute(), bind(), close("S"), SYNC, parse("delete from t"));
  const batch = fc
    .tuple(fc.boolean(), name, name, fc.boolean(), name)
    .map(([parses, statement, portal, describes, executed]) => [
      ...(parses ? [parse("select 1", statement)] : []),
      bind(statement, portal, ["7"]),
      ...(describes ? [describe("P")] : []),
      execute(executed),
      SYNC,
    ]);
  let taken = 0;
  fc.assert(
    fc.property(batch, fc.option(fc.tuple(fc.nat(5), stray), { freq: 2 }), fc.nat(1), (messages, extra, cut) => {
      const whole = Buffer.concat(extra ? messages.toSpliced(extra[0], 0, extra[1]) : messages);
      const bytes = whole.subarray(0, whole.length - cut);
      const frames: Buffer[] = [];
      new ClientFrames().push(bytes, frames);
      const find = (type) => frames.find((frame) => typeOf(frame) === type) ?? SYNC;
      const isLone =
        cut === 0 &&
        /^P?BD?ES$/.test(frames.map(typeOf).join("")) &&
        decodeBind(find("B")).portal === "" &&
        executedPortal(find("E")) === "";
      const parseEnd = find("P") === SYNC ? 0 : find("P").length;
      expect(loneBatch(bytes)).toEqual(isLone ? { parseEnd, statement: decodeBind(find("B")).statement } : undefined);
      taken += Number(isLone);
    }),
    { seed: 1, numRuns: 500 },
  );
  expect(taken).toBeGreaterThan(20);
});
