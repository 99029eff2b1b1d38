// What a selection means to a store that has no rows, and to the ledger's record of an action.
import { databaseOf, type Effect } from "../oracle/effect.ts";
import type { Selection } from "./undo-plan.ts";

/** "reports" names the place "s3://reports", and a project's folder goes by its path or its last part. */
export const namesPlace = (name: string, place: string): boolean => place === name || place.endsWith(`/${name}`);

/** Only rows have columns, or meet a condition. */
export const selectsOnlyRows = ({ columns, where }: Selection = {}): boolean =>
  columns !== undefined || where !== undefined;

/** Whether it acts on the table or the bucket of that name. */
export function actsOn(effect: Effect, name: string): boolean {
  const { table, parents = [], bucket } = effect;
  if (!table) return bucket !== undefined && namesPlace(name, `s3://${bucket}`);
  const prefix = `${databaseOf(effect)}:`;
  const wanted = name.toLowerCase().startsWith(prefix) ? name.slice(prefix.length) : name;
  const plain = wanted.replaceAll('"', "").toLowerCase();
  return [table, ...parents]
    .flatMap(({ schema, name }) => [name, `${schema}.${name}`])
    .some((form) => form === wanted || form.toLowerCase() === plain);
}
