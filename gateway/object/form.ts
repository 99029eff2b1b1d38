/** Reads a browser's upload form: its fields first, and its file once they have been verified. */

import { createHash, randomUUID } from "node:crypto";
import { open, unlink } from "node:fs/promises";
import type { IncomingMessage } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { Busboy } from "@fastify/busboy";
import { S3Error } from "./exchange.ts";
import { type Head, invalid } from "./head.ts";
import { clientPatience, pump } from "./pump.ts";

export interface Form {
  /** By lower-case name, with `${filename}` filled in. As in S3, those after the file do not count. */
  fields: Map<string, string>;
  file: Readable;
}

export interface SizeRange {
  min: number;
  max: number;
}

/** S3's own limit. */
const MAX_FIELDS_BYTES = 20 * 1024;

const malformed = () =>
  new S3Error(400, "MalformedPOSTRequest", "belay: the body is not well-formed multipart/form-data");

export const isForm = ({ method, query, headers }: Head): boolean =>
  method === "POST" && !query.has("uploads") && /^multipart\/form-data/i.test(headers.get("content-type") ?? "");

/** Resolves where the file begins. Nobody has signed anything until then, so it has only `waitMs`. */
export function openForm(incoming: IncomingMessage, waitMs: number, signal: AbortSignal): Promise<Form> {
  let timer: NodeJS.Timeout | undefined;
  const opening = new Promise<Form>((resolve, reject) => {
    timer = setTimeout(() => reject(new S3Error(400, "RequestTimeout", "belay: the form's fields are late")), waitMs);
    signal.addEventListener("abort", () => reject(signal.reason));
    const parser = Busboy({
      headers: { "content-type": incoming.headers["content-type"] ?? "" },
      isPartAFile: (name) => name?.toLowerCase() === "file",
      limits: { fieldSize: MAX_FIELDS_BYTES + 1, files: 1 },
    });
    const fields = new Map<string, string>();
    let bytes = 0;

    function onField(given: string | undefined, value: string): void {
      const name = given?.toLowerCase() ?? "";
      bytes += Buffer.byteLength(name + value);
      if (bytes > MAX_FIELDS_BYTES)
        reject(new S3Error(400, "MaxPostPreDataLengthExceeded", "belay: the fields before the file are over 20 kB"));
      else if (fields.has(name)) reject(invalid(`the form's field "${name}" is given twice`));
      else fields.set(name, value);
    }

    parser.on("field", onField).on("file", (_name, file, filename: string | undefined) => {
      parser.off("field", onField);
      for (const [name, value] of fields) fields.set(name, value.split("${filename}").join(filename ?? ""));
      // The parser ends a file that was cut off like a whole one, just after this event.
      resolve({ fields, file: file.on("error", () => file.destroy()) });
    });
    parser.on("error", () => reject(malformed()));
    parser.on("finish", () => reject(invalid('the form needs a field named "file", after all the others')));
    incoming.pipe(parser);
  });
  return opening
    .catch((error: unknown) => Promise.reject(error instanceof S3Error ? error : malformed()))
    .finally(() => clearTimeout(timer));
}

/** A form does not say how long its file is, and the store must be told. So the file waits on disk, under no name. */
export async function spool(file: Readable, { min, max }: SizeRange, signal: AbortSignal) {
  const path = join(tmpdir(), `belay-upload-${randomUUID()}`);
  const handle = await open(path, "wx+", 0o600);
  try {
    await unlink(path);
    const hash = createHash("sha256");
    let size = 0;
    const take = (bytes: Buffer) => {
      size += bytes.length;
      if (size > max) throw new S3Error(400, "EntityTooLarge", `belay: this form takes at most ${max} bytes`);
      hash.update(bytes);
      return handle.appendFile(bytes);
    };
    let written: Promise<void> | undefined;
    await pump(file, (bytes) => (written = take(bytes)), { ...clientPatience, broken: malformed, signal });
    await written;
    if (size < min) throw new S3Error(400, "EntityTooSmall", `belay: this form takes at least ${min} bytes`);
    return { size, sha256: hash.digest("hex"), body: handle.createReadStream({ start: 0 }) };
  } catch (error) {
    await handle.close();
    throw error;
  }
}
