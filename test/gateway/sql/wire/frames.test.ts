import fc from "fast-check";
import { expect, test } from "vitest";
import { int32, message } from "../../../../gateway/sql/wire/encode.ts";
import { ClientFrames, FramingError, ServerFrames, typeOf } from "../../../../gateway/sql/wire/frames.ts";

const framesOf = (types: string[]) =>
  fc.array(
    fc
      .tuple(fc.constantFrom(...types), fc.uint8Array({ maxLength: 30 }))
      .map(([type, body]) => message(type, Buffer.from(body))),
  );
const readSizes = fc.array(fc.integer({ min: 1, max: 25 }), { minLength: 1 });

function* reads(frames: Buffer[], sizes: number[]) {
  const bytes = Buffer.concat(frames);
  for (let at = 0, turn = 0; at < bytes.length; turn++) yield bytes.subarray(at, (at += sizes[turn % sizes.length]));
}

test("a client's messages come out whole, however the reads cut them", () => {
  const property = fc.property(framesOf(["Q", "P", "S", "d"]), readSizes, (frames, sizes) => {
    const cutter = new ClientFrames();
    const found: Buffer[] = [];
    for (const chunk of reads(frames, sizes)) cutter.push(chunk, found);
    expect(found).toEqual(frames);
  });
  fc.assert(property, { seed: 1 });
});

test.each([
  ["?", 4],
  ["Q", 3],
  ["Q", 2 ** 30],
  ["S", 10_001],
])("a message of type %s and length %i is refused from its header", (type, length) => {
  expect(() => new ClientFrames().push(Buffer.concat([Buffer.from(type), int32(length)]), [])).toThrow(FramingError);
});

test("the server's messages are passed, replaced or dropped in order, however the reads cut them", () => {
  const route = (frame: Buffer) => ({ Z: undefined, E: message("N"), C: frame, D: frame, d: frame })[typeOf(frame)];
  const property = fc.property(
    framesOf(["Z", "E", "C", "D", "d"]),
    readSizes,
    fc.boolean(),
    (frames, sizes, streams) => {
      const forwarded: Buffer[] = [];
      const walker = new ServerFrames({
        passes: () => false,
        streamsRows: () => streams,
        route,
        forward: (bytes) => forwarded.push(bytes),
      });
      for (const chunk of reads(frames, sizes)) walker.push(chunk);
      expect(Buffer.concat(forwarded)).toEqual(Buffer.concat(frames.flatMap((frame) => route(frame) ?? [])));
      expect(walker.midRow).toBe(false);
    },
  );
  fc.assert(property, { seed: 1 });
});

test("a large row is passed on before it has all arrived", () => {
  const forwarded: Buffer[] = [];
  const walker = new ServerFrames({
    passes: () => false,
    streamsRows: () => true,
    route: () => undefined,
    forward: (bytes) => forwarded.push(bytes),
  });
  const start = message("D", Buffer.alloc(1000)).subarray(0, 100);
  walker.push(start);
  expect([forwarded, walker.midRow]).toEqual([[start], true]);
});
