// The temporary copies of tables that a dry run tries statements on.
import pg from "pg";
import { attempt, call, rowOf, rowsOf } from "../../query.ts";
import { reasonOf } from "./definitions.ts";
import { namesIn, type Table } from "./statements.ts";

/** In all. The copies take room on the server's disk. */
const MOST_COPIED_MB = 256;
const TOO_LARGE = `it copies at most ${MOST_COPIED_MB} MB of tables to try things on`;
const fits = (bytes: number): boolean => bytes <= MOST_COPIED_MB * 2 ** 20;

interface Member {
  oid: number;
  name: string;
  bareName?: string;
  bytes: number;
}

interface Copy {
  name: string;
  bareName?: string;
  /** It and the other partitions of its table. */
  family: string[];
  /** Why it no longer stands for its table. */
  flaw?: string;
}

export const copyOf = (oid: number): string => `belay_trial_${oid}`;

export class Copies {
  readonly #oids = new Map<string, number | null>();
  readonly #madeAgain: Table[] = [];
  readonly #copies = new Map<string, Copy>();
  /** The live tables that have a copy. */
  readonly oids = new Set<number>();
  #bytes = 0;
  /** Of the rows that the tables which are made again would get. */
  #savedBytes?: number;

  private constructor(private readonly client: pg.Client) {}

  static async for(client: pg.Client, tables: Table[]): Promise<Copies> {
    const copies = new Copies(client);
    const names = [...new Set(tables.flatMap(({ live }) => live ?? []))];
    for (const { name, oid } of await rowsOf<Member>(client, "undo/schema-preview/find-tables", names))
      copies.#oids.set(name, oid);
    return copies;
  }

  oidOf({ live }: Table): number | undefined {
    return this.#oids.get(live ?? "") ?? undefined;
  }

  nameOf(table: Table): string {
    const oid = this.oidOf(table);
    if (oid) return copyOf(oid);
    if (!this.#madeAgain.includes(table)) this.#madeAgain.push(table);
    return `belay_trial_new_${this.#madeAgain.indexOf(table)}`;
  }

  has(copy: string): boolean {
    return this.#copies.has(copy);
  }

  flawOf(copies: string[]): string | undefined {
    return copies.map((copy) => this.#copies.get(copy)?.flaw).find(Boolean);
  }

  spoil(copies: string[], reason: string): void {
    for (const name of copies.flatMap((copy) => this.#copies.get(copy)?.family ?? [])) {
      const copy = this.#copies.get(name);
      if (copy) copy.flaw ??= reason;
    }
  }

  /** One that the undo makes again is made by its own statement. */
  async add(table: Table): Promise<void> {
    const [oid, copy, { name }] = [this.oidOf(table), this.nameOf(table), table];
    if (oid) return this.addLive(oid, name);
    this.#savedBytes ??= (await rowOf<{ bytes: number }>(this.client, "undo/schema-preview/saved-bytes")).bytes;
    const flaw = table.live
      ? `there is no table ${name} at present`
      : fits(this.#bytes + this.#savedBytes)
        ? undefined
        : TOO_LARGE;
    if (!this.has(copy)) this.#copies.set(copy, { name, bareName: namesIn(name)[1], family: [copy], flaw });
  }

  async addLive(oid: number, name = "a table"): Promise<void> {
    const { client } = this;
    if (this.has(copyOf(oid))) return;
    let members: Member[] = [{ oid, name, bytes: 0 }];
    const outcome = await attempt(client, async () => {
      members = await rowsOf<Member>(client, "undo/schema-preview/family", oid);
      const bytes = members.reduce((sum, member) => sum + member.bytes, this.#bytes);
      if (!fits(bytes)) return TOO_LARGE;
      const oids = members.map((member) => member.oid);
      await call(client, "make_trial", oids);
      this.#bytes = bytes;
      for (const one of oids) this.oids.add(one);
      return undefined;
    });
    const flaw = outcome instanceof pg.DatabaseError ? reasonOf(outcome) : outcome;
    const family = members.map((member) => copyOf(member.oid));
    for (const member of members) this.#copies.set(copyOf(member.oid), { ...member, family, flaw });
  }

  /** Postgres's message, as it would be about the tables themselves. */
  translate(message: string): string {
    return message.replaceAll(/(")?(belay_trial_(?:new_)?\d+)/g, (whole, quote: string | undefined, name: string) => {
      const copy = this.#copies.get(name);
      return !copy ? whole : quote ? `"${copy.bareName}` : copy.name;
    });
  }
}
