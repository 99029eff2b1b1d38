import fc from "fast-check";
import { serialize } from "pg-protocol";
import { expect, test } from "vitest";
import { scramVerifier } from "../../base/scram.ts";
import { Rejection } from "../../gateway/sql/login/rejection.ts";
import { scramChallenge } from "../../gateway/sql/login/scram-server.ts";
import * as opening from "../../gateway/sql/login/startup-packet.ts";
import { cstring, int32, message } from "../../gateway/sql/wire/encode.ts";
import { ClientFrames, FramingError, ServerFrames } from "../../gateway/sql/wire/frames.ts";
import * as messages from "../../gateway/sql/wire/messages.ts";
import { bind, close, execute, functionCall, parse, query, SYNC } from "../gateway/sql/session/wire-client.ts";
import { damage, damaged, inReads, outcomeOf, readSize, RUNS } from "./damage.ts";

const DECODERS = [
  [query("select 1"), messages.queryText],
  [parse("select $1", "name"), messages.decodeParse],
  [bind("name", "portal", ["1", "two"]), messages.decodeBind],
  [bind("name", "portal", ["1", "two"]), (frame) => messages.boundParameters(frame, Buffer.of(0, 1, 0, 0, 0, 23))],
  [execute("portal"), messages.executedPortal],
  [close("S", "name"), messages.decodeClose],
  [functionCall(764, "a", "b"), messages.calledFunction],
  [functionCall(764, "a", "b"), messages.callArguments],
] as const;

const streamOf = (frames: Buffer[]) =>
  fc.tuple(fc.array(fc.constantFrom(...frames)), damage).map(([some, edits]) => damaged(Buffer.concat(some), edits));

function cutClient(reads: Buffer[]) {
  const [cutter, frames] = [new ClientFrames(), [] as Buffer[]];
  const refused = outcomeOf(FramingError, () => reads.forEach((read) => cutter.push(read, frames)));
  return { frames, refused };
}

test("a client's damaged stream gives the same whole messages however it is read", () =>
  fc.assert(
    fc.property(streamOf([SYNC, ...DECODERS.map(([frame]) => frame)]), readSize, (bytes, size) => {
      const found = cutClient(inReads(bytes, size));
      expect(found).toEqual(cutClient([bytes]));
      for (const frame of found.frames) expect(frame.readInt32BE(1)).toBe(frame.length - 1);
      const taken = Buffer.concat(found.frames);
      expect(taken.equals(bytes.subarray(0, taken.length))).toBe(true);
    }),
    RUNS,
  ));

test("a server's damaged stream is passed on in order, with nothing made up", () => {
  const replies = [message("D", Buffer.alloc(50, 1)), message("C", cstring("SELECT 1")), messages.readyForQuery("I")];
  fc.assert(
    fc.property(streamOf(replies), readSize, fc.boolean(), (bytes, size, streams) => {
      const passed: Buffer[] = [];
      const walker = new ServerFrames({
        streamsRows: () => streams,
        passes: () => false,
        route: (frame) => frame,
        forward: (part) => passed.push(part),
      });
      outcomeOf(FramingError, () => inReads(bytes, size).forEach((read) => walker.push(read)));
      const all = Buffer.concat(passed);
      expect(all.equals(bytes.subarray(0, all.length))).toBe(true);
    }),
    RUNS,
  );
});

test("a damaged message is decoded or refused as a protocol error", () =>
  fc.assert(
    fc.property(fc.constantFrom(...DECODERS), damage, ([good, decode], edits) => {
      const frame = message(good.toString("latin1", 0, 1), damaged(good.subarray(5), edits));
      const outcome = outcomeOf(FramingError, () => decode(frame));
      expect(outcome === "refused" && frame.equals(good)).toBe(false);
    }),
    RUNS,
  ));

test("a damaged opening packet is refused, or names a user and no replication", () => {
  const pairs = Object.entries({ user: "agent", replication: "off", "_pq_.x": "1" });
  const startup = opening.startupMessage(pairs.map(([name, value]) => [name, Buffer.from(value)]));
  const packets = fc.constantFrom(startup, serialize.requestSsl(), opening.cancelRequest(Buffer.alloc(8)));
  fc.assert(
    fc.property(packets, damage, (good, edits) => {
      const packet = message("", damaged(good.subarray(4), edits));
      const outcome = outcomeOf(Rejection, () =>
        opening.decodeOpeningPacket(packet.subarray(4, 4 + opening.packetBodyLength(packet.subarray(0, 4)))),
      );
      expect(outcome.kind === "startup" && (!outcome.user || outcome.parameters.has("replication"))).toBe(false);
    }),
    RUNS,
  );
});

test("no damage to a SCRAM exchange makes up for the password", () => {
  const login = { user: "agent", verifier: scramVerifier("secret"), binding: undefined };
  fc.assert(
    fc.property(damage, damage, (early, late) => {
      const first = Buffer.concat([cstring("SCRAM-SHA-256"), int32(13), Buffer.from("n,,n=,r=nonce")]);
      const outcome = outcomeOf(Rejection, () => {
        const { challenge, conclude } = scramChallenge(login, message("p", damaged(first, early)));
        const [nonce] = challenge.toString("latin1", 9).split(",");
        const final = `c=biws,${nonce},p=${Buffer.alloc(32).toString("base64")}`;
        return conclude(message("p", damaged(Buffer.from(final), late)));
      });
      expect(outcome).toBe("refused");
    }),
    RUNS,
  );
});
