import { literalSource } from "../../policy/glob.ts";

const MASK = "[secret]";

/** Latin-1 gives each byte one character, so output that is not text passes unharmed. */
const asBytes = (text: string) => Buffer.from(text).toString("latin1");

/** The forms in which a program may print a secret without meaning to hide it. */
function spellings(secret: string): string[] {
  const bytes = Buffer.from(secret);
  // Inside longer base64, as in a Basic header, it may start at any of three offsets, and shares its edge characters.
  const base64 = [0, 1, 2].map((offset) => {
    const encoded = Buffer.concat([Buffer.alloc(offset), bytes]).toString("base64");
    return encoded.slice(Math.ceil((offset * 4) / 3), Math.floor(((offset + bytes.length) * 4) / 3));
  });
  const encoded = [encodeURIComponent(secret), JSON.stringify(secret).slice(1, -1), bytes.toString("hex"), ...base64];
  return [secret, ...encoded.filter(({ length }) => length >= 8)].map(asBytes);
}

/** Masks the secrets in a stream, also where one is split between chunks. */
export async function* redact(chunks: AsyncIterable<Buffer>, secrets: string[]): AsyncGenerator<Buffer> {
  if (secrets.length === 0) return yield* chunks;
  const forms = secrets.flatMap(spellings).toSorted((a, b) => b.length - a.length);
  const anyForm = new RegExp(forms.map(literalSource).join("|"), "g");
  const longest = forms[0]?.length ?? 0;
  const masked = (text: string) => Buffer.from(text.replace(anyForm, MASK), "latin1");

  /** How much of the text cannot turn out to be part of a secret that is still arriving. */
  function settledLength(text: string): number {
    let end = Math.max(0, text.length - longest + 1);
    while (end < text.length && !forms.some((form) => form.startsWith(text.slice(end)))) end++;
    const straddling = [...text.matchAll(anyForm)].find((found) => found.index + found[0].length > end);
    return Math.min(end, straddling?.index ?? end);
  }

  let pending = "";
  for await (const chunk of chunks) {
    pending += chunk.toString("latin1");
    const settled = settledLength(pending);
    if (settled > 0) yield masked(pending.slice(0, settled));
    pending = pending.slice(settled);
  }
  if (pending) yield masked(pending);
}
