import { createHash } from "node:crypto";
import { createReadStream, createWriteStream } from "node:fs";
import { link, mkdir, mkdtemp, open, rm, stat } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { pipeline } from "node:stream/promises";
import { z } from "zod";
import { Failure, messageOf, Refused } from "../../base/errors.ts";
import { prepareHome } from "../../base/home.ts";
import { digestOf } from "../../ledger/chain/chain.ts";
import { migrationsIn } from "../../ledger/storage/migrations.ts";

const VERSION = 1;
/** The first line. A manifest of that length follows, and then each member's bytes. */
const OPENING = /^belay-backup (\d+) (\d{1,9}) ([0-9a-f]{64})\n/;
const MEMBER_PATH = /^(\w[\w.-]*\/)*\w[\w.-]*$/;

export const LEDGER_MEMBER = "ledger.jsonl";
export const ledgerVersion = (): number => migrationsIn(new URL("../../ledger/storage/sql/", import.meta.url)).latest;

const manifestShape = z.object({
  id: z.string(),
  createdAt: z.string(),
  installation: z.string(),
  epoch: z.int(),
  head: z.object({ seq: z.int(), hash: z.string() }),
  ledgerVersion: z.int(),
  /** On a shared ledger, the home whose images it holds. */
  home: z.string().optional(),
  /** The actions whose text is left out. */
  withheld: z.array(z.string()).default([]),
  members: z.array(z.object({ path: z.string().regex(MEMBER_PATH), bytes: z.int().min(0), sha256: z.string() })),
});

export type Manifest = z.output<typeof manifestShape>;

export interface Unpacked extends AsyncDisposable {
  file: string;
  manifest: Manifest;
  /** Of the manifest, and so of all that it lists. */
  digest: string;
  /** Laid out as a home is. */
  folder: string;
}

/** In the home, which is private and hidden from sandboxes. */
export async function stagingIn(home: string) {
  prepareHome(home);
  const folder = await mkdtemp(join(home, "staging-"));
  return { folder, [Symbol.asyncDispose]: () => rm(folder, { recursive: true, force: true }) };
}

async function describe(folder: string, path: string) {
  const hash = createHash("sha256");
  for await (const chunk of createReadStream(join(folder, path))) hash.update(chunk);
  return { path, bytes: (await stat(join(folder, path))).size, sha256: hash.digest("hex") };
}

/** The file appears whole or not at all, and never in another's place. */
export async function writeArchive(file: string, about: Omit<Manifest, "members">, folder: string, found: string[]) {
  // A stray file, such as a file manager leaves among the dumps, would make the archive unreadable.
  const paths = found.filter((path) => MEMBER_PATH.test(path));
  const manifest: Manifest = { ...about, members: [] };
  for (const path of paths) manifest.members.push(await describe(folder, path));
  const text = `${JSON.stringify(manifest)}\n`;
  async function* content() {
    yield `belay-backup ${VERSION} ${Buffer.byteLength(text)} ${digestOf(text)}\n${text}`;
    for (const path of paths) yield* createReadStream(join(folder, path));
  }
  const draft = `${file}.${about.id}.partial`;
  try {
    await pipeline(content, createWriteStream(draft, { flags: "wx", mode: 0o600, flush: true }));
    await link(draft, file);
    await using parent = await open(dirname(file));
    await parent.sync();
  } catch (error) {
    throw new Failure(`Cannot write ${file}: ${messageOf(error)}.`);
  } finally {
    await rm(draft, { force: true });
  }
  return { manifest, digest: digestOf(text), bytes: (await stat(file)).size };
}

const refusal = (file: string, why: string) => new Refused(`${file} ${why}. Nothing was changed.`);

async function readManifest(file: string) {
  await using handle = await open(file).catch((error: unknown) => {
    throw new Failure(`Cannot read ${file}: ${messageOf(error)}.`);
  });
  const stats = await handle.stat();
  const textAt = async (position: number, length: number) =>
    (await handle.read(Buffer.alloc(length), 0, length, position)).buffer.toString();
  const opening = stats.isFile() ? await textAt(0, 128) : "";
  const version = /^belay-backup (\d+) /.exec(opening)?.[1];
  if (!version) throw refusal(file, 'is not an archive that "belay backup" wrote');
  if (Number(version) > VERSION) throw refusal(file, "was written by a newer Belay, so upgrade this one");
  const [line, , length, digest = ""] = OPENING.exec(opening) ?? [];
  if (!line || line.length + Number(length) > stats.size) throw refusal(file, "is damaged or cut short");
  const text = await textAt(line.length, Number(length));
  const manifest = digestOf(text) === digest ? manifestShape.safeParse(JSON.parse(text)).data : undefined;
  if (!manifest) throw refusal(file, "is damaged: its manifest does not match its digest");
  if (manifest.ledgerVersion > ledgerVersion())
    throw refusal(file, "holds a newer Belay's ledger, so upgrade this one");
  const start = line.length + Number(length);
  const size = manifest.members.reduce((sum, { bytes }) => sum + bytes, start);
  if (size !== stats.size) throw refusal(file, `is damaged or cut short: it has ${stats.size} of ${size} bytes`);
  return { manifest, digest, start };
}

/** Every digest has been checked by the time that it returns. */
export async function unpack(given: string, home: string): Promise<Unpacked> {
  const file = resolve(given);
  const { manifest, digest, start: first } = await readManifest(file);
  const staging = await stagingIn(home);
  try {
    let start = first;
    for (const { path, bytes, sha256 } of manifest.members) {
      const copy = join(staging.folder, path);
      await mkdir(dirname(copy), { recursive: true, mode: 0o700 });
      const content = bytes > 0 ? createReadStream(file, { start, end: start + bytes - 1 }) : [];
      await pipeline(content, createWriteStream(copy, { flags: "wx", mode: 0o600 }));
      if ((await describe(staging.folder, path)).sha256 !== sha256)
        throw refusal(file, `is damaged: ${path} does not match its digest`);
      start += bytes;
    }
    return { ...staging, file, manifest, digest };
  } catch (error) {
    await staging[Symbol.asyncDispose]();
    throw error;
  }
}
