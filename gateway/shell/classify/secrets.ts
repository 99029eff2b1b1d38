import { type Actor, pauseForSecret, placesOf } from "./access.ts";

const LONGEST_PATH = 1000;
const MOST_WORDS = 200;

/** A program whose reads are not known is taken to read each secret that its arguments, or its code, spell out. */
export function checkMentions(call: Actor & { env(name: string): string | undefined }, texts: readonly string[]): void {
  const home = call.env("HOME") ?? "~";
  const pieces = texts.flatMap((text) => [
    text,
    ...text.split(/[\s"'`=@:,;()<>]+/).filter((piece) => piece.includes("/")),
  ]);
  for (const piece of [...new Set(pieces)]
    .filter(({ length }) => length > 0 && length < LONGEST_PATH)
    .slice(0, MOST_WORDS)) {
    const secret = placesOf(
      call,
      piece.replace(/^~(?=\/)/, () => home),
    ).find((path) => call.survey.zones.isSecret(path));
    if (secret) return pauseForSecret(call, secret);
  }
}
