// The temporary copies of tables that a dry run tries statements on.
import pg from "pg";
import { attempt, call, rowOf, rowsOf } from "../../query.ts";
import { LOCKS_OF_A_TABLE } from "../lock-table.ts";
import { locksOfCopy, type TableGroup } from "../table-groups.ts";
import { reasonOf } from "./definitions.ts";
import { namesIn, type Table } from "./statements.ts";

/** In all. The copies take room on the server's disk. */
const MOST_COPIED_MB = 256;
const TOO_LARGE = `it copies at most ${MOST_COPIED_MB} MB of tables to try things on`;
const TOO_MANY = "it cannot copy that many tables at once";
const fits = (bytes: number): boolean => bytes <= MOST_COPIED_MB * 2 ** 20;

interface Member {
  oid: number;
  name: string;
  bareName?: string;
  bytes: number;
  isLeaf: boolean;
  /** How many relations it is stored in. */
  stored: number;
}

interface Copy {
  name: string;
  bareName?: string;
  /** The copies that change with it: itself, and as a rule the other partitions of its table. */
  family: string[];
  /** Why it no longer stands for its table. */
  flaw?: string;
}

export const copyOf = (oid: number): string => `belay_trial_${oid}`;

/** The OIDs of those that are there, by their present names. */
export async function findTables(client: pg.Client, tables: Table[]): Promise<Map<string, number | null>> {
  const names = [...new Set(tables.flatMap(({ live }) => live ?? []))];
  const found = await rowsOf<Member>(client, "undo/schema-preview/find-tables", names);
  return new Map(found.map(({ name, oid }) => [name, oid]));
}

export class Copies {
  readonly #madeAgain: Table[] = [];
  readonly #copies = new Map<string, Copy>();
  readonly #families = new Map<number, Member[]>();
  /** The live tables that have a copy. */
  readonly oids = new Set<number>();
  #bytes = 0;
  /** Of the rows that the tables which are made again would get. */
  #savedBytes?: number;

  constructor(
    private readonly client: pg.Client,
    private readonly found: ReadonlyMap<string, number | null>,
    private readonly group: TableGroup,
    /** For the copies of tables that are not in the group. */
    private spareLocks: number,
  ) {}

  oidOf({ live }: Table): number | undefined {
    return this.found.get(live ?? "") ?? undefined;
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
    if (this.has(copy)) return;
    const flaw = table.live
      ? `there is no table ${name} at present`
      : !fits(this.#bytes + this.#savedBytes)
        ? TOO_LARGE
        : this.#takeLocks(locksOfCopy(LOCKS_OF_A_TABLE))
          ? undefined
          : TOO_MANY;
    this.#copies.set(copy, { name, bareName: namesIn(name)[1], family: [copy], flaw });
  }

  async addLive(oid: number, name = "a table"): Promise<void> {
    const { client } = this;
    if (this.has(copyOf(oid))) return;
    let members: Member[] = [{ oid, name, bytes: 0, isLeaf: true, stored: 0 }];
    const outcome = await attempt(client, async () => {
      members = this.#families.get(oid) ?? (await rowsOf<Member>(client, "undo/schema-preview/family", oid));
      for (const member of members) this.#families.set(member.oid, members);
      // A partition by itself still shows whose rows it holds.
      const alone = members.filter((member) => member.oid === oid && member.isLeaf);
      const copied = [members, alone].find((some) => this.#hasRoomFor(some)) ?? [];
      const bytes = copied.reduce((sum, member) => sum + member.bytes, this.#bytes);
      if (!fits(bytes)) return TOO_LARGE;
      const oids = copied.map((member) => member.oid);
      if (oids.length > 0) await call(client, "make_trial", oids);
      this.#bytes = bytes;
      for (const one of oids) this.oids.add(one);
      return TOO_MANY;
    });
    const whyNot = outcome instanceof pg.DatabaseError ? reasonOf(outcome) : outcome;
    const family = members.map((member) => copyOf(member.oid));
    const isWhole = members.every((member) => this.oids.has(member.oid));
    for (const member of members.filter((one) => isWhole || one.oid === oid || !one.isLeaf)) {
      const [copy, flaw] = [copyOf(member.oid), this.oids.has(member.oid) ? undefined : whyNot];
      this.#copies.set(copy, { ...member, family: isWhole || !member.isLeaf ? family : [copy], flaw });
    }
  }

  /** The copy of another group's table would not get the undo's rows. */
  #hasRoomFor(members: Member[]): boolean {
    const { tables, apart } = this.group;
    if (members.some(({ oid }) => this.oids.has(oid) || apart.includes(oid))) return false;
    const others = members.filter(({ oid }) => !tables.has(oid));
    return this.#takeLocks(others.reduce((sum, { stored }) => sum + stored + locksOfCopy(stored), 0));
  }

  #takeLocks(count: number): boolean {
    if (count > this.spareLocks) return false;
    this.spareLocks -= count;
    return true;
  }

  /** Postgres's message, as it would be about the tables themselves. */
  translate(message: string): string {
    return message.replaceAll(/(")?(belay_trial_(?:new_)?\d+)/g, (whole, quote: string | undefined, name: string) => {
      const copy = this.#copies.get(name);
      return !copy ? whole : quote ? `"${copy.bareName}` : copy.name;
    });
  }
}
