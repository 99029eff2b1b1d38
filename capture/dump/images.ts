import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";
import { mkdir, open, readdir, readFile, rm, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { Failure } from "../../base/errors.ts";
import { newId } from "../../base/ids.ts";
import type { Depth } from "../resource.ts";
import type { Fingerprint } from "./fingerprint.ts";

const VERSION = 1;

export interface Image {
  action: string;
  id: string;
  /** Of the dump and its description together. */
  sha256: string;
  bytes: number;
}

/** Kept beside the dump and not in the ledger, since settings can hold secrets and have to go when it expires. */
export interface Description {
  name: string;
  major: number;
  hasPublic: boolean;
  roles: string[];
  fingerprint: Fingerprint;
}

type Place = Pick<Image, "action" | "id">;

async function flush(path: string): Promise<void> {
  const handle = await open(path, "r");
  await handle.sync().finally(() => handle.close());
}

/** The dumps in a home, in one folder for each action. */
export class Images {
  readonly #root: string;

  constructor(home: string) {
    this.#root = join(home, "dumps");
  }

  dumpFile = ({ action, id }: Place): string => join(this.#root, action, `${id}.dump`);
  #descriptionFile = ({ action, id }: Place): string => join(this.#root, action, `${id}.json`);

  /** `dump` writes the file that it is given. */
  async save(action: string, description: Description, dump: (file: string) => Promise<void>): Promise<Image> {
    const [place, folder] = [{ action, id: newId("database") }, join(this.#root, action)];
    await mkdir(folder, { recursive: true, mode: 0o700 });
    await writeFile(this.dumpFile(place), "", { mode: 0o600 });
    await dump(this.dumpFile(place));
    const text = JSON.stringify({ version: VERSION, ...description });
    await writeFile(this.#descriptionFile(place), text, { mode: 0o600 });
    for (const path of [this.dumpFile(place), this.#descriptionFile(place), folder, this.#root]) await flush(path);
    return { ...place, sha256: await this.#digest(place), bytes: (await stat(this.dumpFile(place))).size };
  }

  async describe(image: Image): Promise<Description> {
    const description: Description & { version: number } = JSON.parse(
      await readFile(this.#descriptionFile(image), "utf8"),
    );
    if (description.version > VERSION) throw new Failure("A newer Belay made this dump. Upgrade this one.");
    return description;
  }

  /** `presence` asks only whether it is there at its full length. */
  async fault(image: Image, depth: Depth): Promise<string | undefined> {
    const file = this.dumpFile(image);
    const [dump, description] = await Promise.all(
      [file, this.#descriptionFile(image)].map((path) => stat(path).catch(() => undefined)),
    );
    if (!dump || !description) return `the dump ${file} is gone`;
    const isWhole = dump.size === image.bytes && (depth === "presence" || (await this.#digest(image)) === image.sha256);
    return isWhole ? undefined : `the dump ${file} is damaged`;
  }

  async erase(actions: string[]): Promise<void> {
    for (const action of actions) await rm(join(this.#root, action), { recursive: true, force: true });
  }

  async actionsBefore(time: Date): Promise<string[]> {
    const old: string[] = [];
    for (const action of await readdir(this.#root).catch(() => []))
      if ((await stat(join(this.#root, action))).mtime < time) old.push(action);
    return old;
  }

  async #digest(place: Place): Promise<string> {
    const hash = createHash("sha256").update(await readFile(this.#descriptionFile(place)));
    for await (const chunk of createReadStream(this.dumpFile(place))) hash.update(chunk);
    return hash.digest("hex");
  }
}
