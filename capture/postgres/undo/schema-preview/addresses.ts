// A change knows its objects by the names that they had then. This follows them through the later changes.
import { quoted } from "../../schema/script.ts";
import type { Inverse } from "../../schema/stored-inverse.ts";

type Address = [kind: string, names: string[], types: string[]];

/** A change that renames one of these does not list the constraints, tables and so on that have it in their address. */
const HOLDER = /^\["(schema|table|view|foreign table)"/;

const parse = (address: string): Address => JSON.parse(address);
const list = (items: string[]): string => `[${items.map((item) => JSON.stringify(item)).join(", ")}]`;
/** As jsonb prints it. */
const format = ([kind, names, types]: Address): string => `[${JSON.stringify(kind)}, ${list(names)}, ${list(types)}]`;
const inSql = (name: string): string => (/^[a-z_][a-z0-9_]*$/.test(name) ? name : quoted(name));

interface Rename {
  from: string[];
  to: string[];
}

/** A type is one text, with its schema. */
function typeAfter(renames: Rename[], type: string): string {
  for (const { from, to } of renames.filter((rename) => rename.from.length === 1))
    for (const old of [inSql(from[0]!), quoted(from[0]!)])
      if (type.startsWith(`${old}.`)) return inSql(to[0]!) + type.slice(old.length);
  return type;
}

function addressAfter(renames: Rename[], address: string): string {
  if (renames.length === 0) return address;
  const [kind, names, types] = parse(address);
  const holder = renames.find(({ from }) => from.length < names.length && from.every((name, at) => name === names[at]));
  const inner = holder ? [...holder.to, ...names.slice(holder.from.length)] : names;
  const typesAfter = (all: string[]) => all.map((type) => typeAfter(renames, type));
  return format([kind, /^(type|domain|cast)/.test(kind) ? typesAfter(inner) : inner, typesAfter(types)]);
}

/** The changes up to one that renames a holder. */
interface Period {
  /** Where the objects that they move are now. Null for one that their undo makes again. */
  moved: Map<string, string | null>;
  renames: Rename[];
}

/** Takes the inverses latest first. */
export class Addresses {
  /** Earliest first. */
  readonly #periods: Period[] = [];

  /** Where the objects at those addresses are now, after the later changes. */
  present(addresses: string[]): string[] {
    return addresses.flatMap((address) => this.#presentOf(address) ?? []);
  }

  undone({ before, after }: Inverse): void {
    const places = new Map(Object.entries(after).map(([address, { id, member }]) => [`${id} ${member}`, address]));
    const pairs = Object.entries(before).map(([was, { id, member }]) => ({ was, is: places.get(`${id} ${member}`) }));
    const moves = pairs.map(({ was, is }) => [was, is ? this.#presentOf(is) : null] as const);
    const renames = pairs
      .flatMap(({ was, is }) => (is && is !== was && HOLDER.test(was) ? { from: parse(was)[1], to: parse(is)[1] } : []))
      .toSorted((a, b) => b.from.length - a.from.length);
    if (renames.length > 0 || this.#periods.length === 0) this.#periods.unshift({ moved: new Map(), renames });
    for (const [address, now] of moves) this.#periods[0]!.moved.set(address, now);
  }

  #presentOf(then: string): string | null {
    let address = then;
    for (const { moved, renames } of this.#periods) {
      const now = moved.get(address);
      if (now !== undefined) return now;
      address = addressAfter(renames, address);
    }
    return address;
  }
}
