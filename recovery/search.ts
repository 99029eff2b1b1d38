// Finds actions by what they touched, whose they are, when, and what they said.
import type { ActionFilter } from "../capture/resource.ts";
import { actsOn } from "../capture/selection.ts";
import type { Window } from "../ledger/actions/latest-actions.ts";
import type { Action } from "../ledger/actions/records.ts";
import { wordsOf } from "../ledger/actions/search.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { unknownRun } from "../ledger/runs/runs.ts";

/** One call reads no more than so many actions, whatever the size of the ledger. */
const MOST_READ = 500;

export interface Search {
  /** A table, with or without its schema, or a bucket. */
  table?: string;
  /** An object's key or some whole words of it. With a table, a row's key too. */
  key?: string;
  path?: string;
  /** With its sub-agents. */
  run?: string;
  since?: Date;
  until?: Date;
  verdict?: Action["verdict"];
  text?: string;
}

const spaced = (text: string): string => ` ${wordsOf(text).join(" ")} `;

/** The words of `part` occur in it together. A part with no word in it has to occur as it is. */
const holds = (text: string | undefined, part: string): boolean =>
  text !== undefined && (wordsOf(part).length > 0 ? spaced(text).includes(spaced(part)) : text.includes(part));

/** The index only finds the words somewhere in an action. */
function matches({ statements, effects }: Action, { table, key, path, text }: Search): boolean {
  const writes = effects.filter(({ op }) => op !== "select");
  const said = [...statements, ...effects.map(({ op, subject }) => `${op} ${subject}`)];
  return (
    (!table || writes.some((effect) => actsOn(effect, table))) &&
    (!key || writes.some((effect) => holds(effect.key, key))) &&
    (!path || writes.some((effect) => holds(effect.path, path))) &&
    (!text || text.split(/\s+/).every((part) => said.some((one) => holds(one, part))))
  );
}

/** `older` is where to go on, which may be before the page is full. Only images know the keys of rows: `byKey` reads them. */
export async function searchActions(
  ledger: Ledger,
  byKey: (filter: ActionFilter) => Promise<string[]>,
  search: Search,
  { limit, before }: Window,
): Promise<{ items: Action[]; older?: string }> {
  const { table, key, run, since, until, verdict } = search;
  const runs = run === undefined ? undefined : await ledger.family(run);
  if (run !== undefined && runs?.length === 0) throw unknownRun(run);
  const found = table && key ? await byKey({ table, key, since }) : [];
  const rest = found.length > 0 ? { ...search, table: undefined, key: undefined } : search;
  const texts = [rest.table?.replace(/^\w+:(\/\/)?/, ""), rest.key, rest.path, rest.text].filter(
    (one) => one !== undefined,
  );
  // A row that every action writes has more of them than a query can name.
  const end = before === undefined || !found.includes(before) ? found.length : found.indexOf(before);
  const start = Math.max(0, end - MOST_READ);
  const sieve = { texts, verdict, runs, since, until, ids: found.length > 0 ? found.slice(start, end) : undefined };

  const items: Action[] = [];
  for (let read = 0, edge = before; ;) {
    if (read >= MOST_READ) return { items, older: edge };
    const size = read === 0 ? limit + 1 : MOST_READ - read;
    const batch = await ledger.sieveActions(sieve, { limit: size, before: edge });
    items.push(...batch.filter((action) => matches(action, rest)));
    if (items.length > limit) return { items: items.slice(0, limit), older: items[limit - 1]?.id };
    if (batch.length < size) return { items, older: start > 0 ? found[start] : undefined };
    [read, edge] = [read + size, batch.at(-1)?.id];
  }
}
