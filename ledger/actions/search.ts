// Finds actions by the words of their statements and effects, through an index that each store keeps in its own way.
import { sql } from "kysely";
import type { Storage } from "../storage/storage.ts";
import { toAction } from "./actions.ts";
import { type Window, windowOf } from "./latest-actions.ts";
import type { Action } from "./records.ts";

export interface Sieve {
  /** Every word of these has to occur. */
  texts: string[];
  verdict?: Action["verdict"];
  runs?: string[];
  ids?: string[];
  since?: Date;
  until?: Date;
}

/** As both indexes split a text: at all of ASCII but letters and digits, and with only ASCII's capitals folded. */
export const wordsOf = (text: string): string[] =>
  text.replaceAll(/[A-Z]/g, (capital) => capital.toLowerCase()).match(/[a-z\d\P{ASCII}]+/gu) ?? [];

export function actionSearch({ store, withWords }: Storage) {
  return {
    /** Newest first. With words, that is the order in which they were recorded. */
    async sieveActions({ texts, verdict, runs, ids, since, until }: Sieve, window: Window): Promise<Action[]> {
      let scope = store.selectFrom("action");
      if (runs) scope = scope.where("action.run", "in", runs);
      if (ids) scope = scope.where("action.id", "in", ids);
      if (since) scope = scope.where("action.at", ">=", since.toISOString());
      if (until) scope = scope.where("action.at", "<=", until.toISOString());
      const words = [...new Set(texts.flatMap(wordsOf)), ...(verdict ? [`verdict${verdict}`] : [])];
      if (runs?.length === 0 || ids?.length === 0) return [];
      if (words.length === 0) return windowOf(store, scope, window);

      const { query, position } = withWords(scope, words);
      let page = query.selectAll("action").orderBy(position, "desc").limit(window.limit);
      // The index knows only positions. Without these bounds it would be read through all that lies outside the scope.
      if (runs || ids || since || until) {
        const bounds = scope.select(({ fn }) => [fn.min("position").as("first"), fn.max("position").as("last")]);
        const { first, last } = await bounds.executeTakeFirstOrThrow();
        // SQLite is sent every number as a real, and its index takes no such bound.
        page = page.where(sql<boolean>`${position} between cast(${first} as bigint) and cast(${last} as bigint)`);
      }
      if (window.before !== undefined) {
        const edge = store.selectFrom("action").select("position").where("id", "=", window.before);
        page = page.where(sql<boolean>`${position} < ${edge}`);
      }
      return (await page.execute()).map(toAction);
    },
  };
}
