import pg from "pg";
import { restoreProperties } from "./properties.ts";
import type { ColumnShape, Properties, Recipe } from "./recipe.ts";
import { quoted, routineCall, type Script } from "./script.ts";
import { isSameColumn } from "./table-change.ts";

const STORES_ROWS = new Set(["r", "p"]);

function restoreType(
  script: Script,
  table: string,
  was: ColumnShape,
  is: ColumnShape,
  { lossy, hasDefault }: { lossy: boolean; hasDefault: boolean },
): void {
  const column = quoted(was.name);
  const alter = `alter table ${table} alter column ${column}`;
  if (hasDefault) script.add("widen", `${alter} drop default`);
  // Text can hold the old values and the new ones side by side, while the old are put back.
  if (lossy) script.add("widen", `${alter} type text using belay.text_of(${column})`);
  const using = was.generated ? "" : ` using belay.text_of(${column})::${was.type}`;
  script.add(
    "narrow",
    `${routineCall("expect_fit", table, was.name, was.type, is.type)}; ${alter} type ${was.type}${was.collate ?? ""}${using}`,
    `${alter} type ${was.type}`,
  );
}

/** A change of type forgets the default and the storage, and they can only be set once the type is back. */
function afterRetyping({
  default: value,
  storage,
  compression,
  ...rest
}: Properties): [again: Properties, others: Properties] {
  const again = {
    ...(value && { default: { ...value, stage: "late columns" as const } }),
    ...(storage && { storage }),
    ...(compression && { compression }),
  };
  return [again, rest];
}

/** The columns of a table that stays (`is`), or the properties of those of one that is made again. */
export function restoreColumns(script: Script, was: Recipe, is: Recipe | undefined, lossy: ReadonlySet<string>): void {
  if (!was.shape) return;
  const { name: table, kind, columns: wanted, identity } = was.shape;
  const present = new Map(is?.shape?.columns.map((column) => [column.number, column]));
  const alterNow = `alter table ${is?.shape?.name}`;
  const alters = is !== undefined && STORES_ROWS.has(kind);

  for (const now of present.values()) {
    if (wanted.some((column) => isSameColumn(column, now))) continue;
    present.delete(now.number);
    if (!alters || now.inherited) continue;
    const expression = was.columns?.[now.number]?.expression;
    if (expression) script.add("clear", routineCall("expect_computed", is.shape?.name, now.name, expression), "");
    script.add("drop objects", `${alterNow} drop column if exists ${quoted(now.name)}`);
  }

  for (const column of wanted) {
    const { sql, expression, notNull, properties = {} } = was.columns?.[column.number] ?? {};
    const now = present.get(column.number);
    const propertiesNow = now && is?.columns?.[now.number]?.properties;
    // A parent's ALTER TABLE reaches its children.
    if (now && now.name !== column.name && !now.inherited) {
      script.add("rename parts", `${alterNow} rename column ${quoted(now.name)} to ${quoted(column.name)}`);
    }
    if (alters && !now && !column.inherited) {
      script.add(column.generated ? "late columns" : "objects", `alter table ${table} add column ${sql}`);
      // It only lost its expression, so its constraint is no part of the change, and goes when the column is dropped.
      if (is.shape?.columns.some(({ number }) => number === column.number)) script.add("not null", notNull);
    }
    // A rename makes an expression read differently too, and only from Postgres 17 on can a statement replace one.
    const isRewritten = now?.stamp !== column.stamp && now?.typeId === column.typeId;
    if (
      alters &&
      now &&
      expression &&
      isRewritten &&
      !column.inherited &&
      expression !== is.columns?.[now.number]?.expression
    ) {
      script.add(
        "late columns",
        `alter table ${table} alter column ${quoted(column.name)} set expression as (${expression})`,
      );
    }
    if (alters && now && (now.typeId !== column.typeId || (lossy.has(column.name) && now.stamp !== column.stamp))) {
      const hasDefault = Boolean(propertiesNow?.default?.value);
      if (!column.inherited) restoreType(script, table, column, now, { lossy: lossy.has(column.name), hasDefault });
      const [again, others] = afterRetyping(properties);
      restoreProperties(script, again);
      restoreProperties(script, others, propertiesNow);
    } else restoreProperties(script, properties, propertiesNow);
  }

  const touched = wanted.flatMap(({ number, name, stamp }) => {
    const stampNow = present.get(number)?.stamp ?? stamp;
    return stampNow === stamp || lossy.has(name) ? [] : [[name, stampNow.split(")")[1]]];
  });
  if (kind === "r" && touched.length > 0 && was.shape.file !== is?.shape?.file)
    script.add("bookkeeping", routineCall("note_unconverted", table, Object.fromEntries(touched)), "");

  if (kind === "r" && !is) script.add("arm", `select belay.arm(${pg.escapeLiteral(table)}::regclass, ${identity})`, "");
}
