import pg from "pg";
import { Failure, Refused } from "../../base/errors.ts";
import { newId } from "../../base/ids.ts";
import type { Settings } from "../../base/settings.ts";
import { dropStatement, dropUnchanged } from "./drop.ts";
import { differences, type Fingerprint, fingerprintOf, inSnapshot, takeFingerprint } from "./fingerprint.ts";
import { type Description, type Image, Images } from "./images.ts";
import { runProgram } from "./programs.ts";
import { applyProperties, createLike } from "./properties.ts";
import { rowsOf, Server } from "./server.ts";

type Overview = Omit<Description, "name" | "fingerprint"> & { snapshot: string; hidesMappings: boolean };

interface Copy {
  name: string;
  fingerprint: Fingerprint;
  /** Connected to another database. */
  client: pg.Client;
}

const MOST_NAMED = 5;

function listed(names: string[]): string {
  const more = names.length > MOST_NAMED ? ` and ${names.length - MOST_NAMED} more` : "";
  return names.slice(0, MOST_NAMED).join(", ") + more;
}

async function assertRepeatable(client: pg.Client, database: string): Promise<void> {
  const names = (await rowsOf<{ name: string }>(client, "unrepeatable")).map(({ name }) => name);
  if (names.length === 0) return;
  throw new Refused(
    `A dump of database ${database} might restore now and fail later, because these depend on the clock, a foreign table or a function that is not immutable: ${listed(names)}. ` +
      "Refresh such a view WITH NO DATA, and add such a check again as NOT VALID.",
  );
}

const dropCopy = (client: pg.Client, name: string) =>
  client.query(`drop database if exists ${pg.escapeIdentifier(name)} with (force)`);

/** Saves whole databases, and brings them back. */
export class Dumps {
  readonly server: Server;
  readonly images: Images;

  static of({ backendUrl, adminUrl = backendUrl, home }: Pick<Settings, "backendUrl" | "adminUrl" | "home">): Dumps {
    if (!adminUrl) throw new Failure("Belay needs the database's server for its dumps. Set BELAY_BACKEND_URL.");
    return new Dumps(adminUrl, home);
  }

  private constructor(adminUrl: string, home: string) {
    this.server = new Server(adminUrl);
    this.images = new Images(home);
  }

  fingerprint(name: string): Promise<Fingerprint> {
    return this.server.inside(name, (client) => takeFingerprint(client, name));
  }

  /** The dump and the fingerprint see one snapshot. */
  save(name: string, action: string): Promise<{ image: Image; fingerprint: Fingerprint }> {
    return this.server.inside(name, (client) =>
      inSnapshot(client, async () => {
        const [overview] = await rowsOf<Overview>(client, "overview");
        if (!overview) throw new Error("the query overview returned no row");
        const { snapshot, hidesMappings, ...facts } = overview;
        if (hidesMappings) throw new Refused(`Database ${name} has user mappings that only a superuser can dump.`);
        await assertRepeatable(client, name);
        const fingerprint = await fingerprintOf(client, name);
        const call = { program: "pg_dump", major: facts.major, database: name } as const;
        const image = await this.images.save(action, { name, ...facts, fingerprint }, (file) =>
          runProgram(this.server, call, ["--format=custom", `--snapshot=${snapshot}`, `--file=${file}`]),
        );
        return { image, fingerprint };
      }),
    );
  }

  /** Restores it as an undo would, and drops the copy as a commit would. Rejects if either goes wrong. */
  drill(image: Image): Promise<void> {
    return this.#withCopy(image, ({ name, fingerprint }) => dropUnchanged(this.server, name, fingerprint.exact));
  }

  /** The name is taken only by a copy that is whole and checked. */
  restore(image: Image, as: string): Promise<Fingerprint> {
    return this.#withCopy(image, async ({ name, fingerprint, client }) => {
      await client.query(`alter database ${pg.escapeIdentifier(name)} rename to ${pg.escapeIdentifier(as)}`);
      return fingerprint;
    });
  }

  async #withCopy<Result>(image: Image, work: (copy: Copy) => Promise<Result>): Promise<Result> {
    const fault = await this.images.fault(image, "content");
    if (fault) throw new Failure(fault);
    const { major, hasPublic, fingerprint: original } = await this.images.describe(image);
    const name = newId("belay_copy");
    return this.server.outside(async (client) => {
      for (const left of await rowsOf<{ name: string }>(client, "abandoned-copies"))
        await client.query(dropStatement(left.name)).catch(() => {});
      try {
        await createLike(client, name, original.properties);
        if (!hasPublic) await this.server.inside(name, (copy) => copy.query("drop schema public"));
        const call = { program: "pg_restore", major, database: name } as const;
        await runProgram(this.server, call, ["--exit-on-error", this.images.dumpFile(image)]);
        await applyProperties(client, name, original.properties);
        const fingerprint = await this.fingerprint(name);
        const wrong = differences(original, fingerprint);
        if (wrong.length > 0) throw new Failure(`the restored copy differs in ${listed(wrong)}`);
        return await work({ name, fingerprint, client });
      } finally {
        // The next copy clears away what cannot be dropped now.
        await dropCopy(client, name).catch(() => {});
      }
    }, name);
  }
}
