import { scanSync, type FuncCall, type Node, type TypeCast } from "libpg-query";
import { HOLE, type Value, type Variable } from "../syntax/facts.ts";
import { constantText, dispatch, literal, quoteName, quoteText, unwrap, unwrapAll, words } from "../syntax/tree.ts";
import type { Handlers } from "../syntax/tree.ts";
import { INERT_TYPE, NAME_TYPE, TEXT_TYPE } from "./compile.ts";
import { parseExpression, catalogsRead, selectedColumn } from "./variables.ts";

/** Text that could be anything. */
export const RAW = `r${HOLE}`;
/** One identifier, quoted if it needs to be. */
export const QUOTED_NAME = `n${HOLE}`;
/** The name of an object in the catalog, without quotes. */
export const CATALOG_NAME = `c${HOLE}`;
/** The inside of a quoted literal. */
export const QUOTED_TEXT = `t${HOLE}`;

/** What the names in an expression stand for. */
export interface Known {
  variables: ReadonlyMap<string, Variable>;
  /** All of the block's variables. Those above leave out any that is being worked out. */
  declared?: ReadonlyMap<string, Variable>;
  /** Where the expression is a column of a query that reads only catalogs: the names that it gives them. */
  catalogs?: string[];
  /** A custom setting's value: null if it is not set, undefined if that is not known. */
  setting?(name: string): string | null | undefined;
}

/** The texts that an expression may yield. */
type Texts = string[];

const ANYTHING: Texts = [RAW];
const MOST_TEXTS = 32;
const PLAIN_NAME = /^[a-z_][a-z\d_]*$/;
/** Columns of the catalogs and their views. `belay.misleading_name` looks at all that these can hold. */
const NAME_COLUMN =
  /^((rel|con|att|tg|pol|nsp|pro|typ|rol|schema|table|index|view|matview|policy|sequence)name|(constraint|table|column|trigger|sequence|routine)_(name|schema)|schema_name|event_object_(table|schema))$/;

function either(choices: Texts[]): Texts {
  const texts = [...new Set(choices.flat())];
  return texts.length === 0 || texts.length > MOST_TEXTS || texts.includes(RAW) ? ANYTHING : texts;
}

/** Applies a function to every choice of one text for each argument. */
function combine(choices: Texts[], apply: (values: string[]) => string): Texts {
  if (choices.reduce((product, { length }) => product * length, 1) > MOST_TEXTS) return ANYTHING;
  const lists = choices.reduce<string[][]>(
    (so, texts) => so.flatMap((list) => texts.map((text) => [...list, text])),
    [[]],
  );
  return either([lists.map(apply)]);
}

function asName(text: string): string {
  if (text.includes(HOLE)) return QUOTED_NAME;
  const isPlain = PLAIN_NAME.test(text) && /^(NO|UNRESERVED)_/.test(scanSync(text).tokens[0]?.keywordName ?? "");
  return isPlain ? text : quoteName(text);
}

const asLiteral = (text: string): string => (text.includes(HOLE) ? `'${QUOTED_TEXT}'` : ` ${quoteText(text)}`);

function byType(type: string): Texts | undefined {
  if (INERT_TYPE.test(type)) return [HOLE];
  return NAME_TYPE.test(type) ? [QUOTED_NAME] : undefined;
}

function format([template = RAW, ...values]: string[]): string {
  if (template.includes(RAW) || template.includes(CATALOG_NAME)) return RAW;
  let next = 0;
  return template.replaceAll(/%(?:(\d+)\$)?([^]?)/g, (_, position: string | undefined, kind: string) => {
    if (kind === "%") return "%";
    if (position) next = Number(position) - 1;
    const value = values[next++] ?? RAW;
    if (kind === "I") return asName(value);
    if (kind === "L") return asLiteral(value);
    // A width pads the value, or takes an argument of its own.
    return kind === "s" ? value : ` ${RAW} ${RAW} `;
  });
}

const FUNCTIONS = new Map<string, (values: string[]) => string>([
  ["format", format],
  ["concat", (values) => values.join("")],
  ["concat_ws", ([separator, ...values]) => values.join(separator)],
  // Two of them show all that the separator can do.
  ["string_agg", ([value = RAW, separator]) => [value, value].join(separator)],
  ["quote_ident", ([value = RAW]) => asName(value)],
  ["quote_literal", ([value = RAW]) => asLiteral(value)],
  ["quote_nullable", ([value = RAW]) => asLiteral(value)],
]);

const nameOfCall = ({ funcname }: FuncCall): string => words(funcname).join(".").replace("pg_catalog.", "");

/** Null for a call of `current_setting` that is known to give null. */
function settingIn(node: Node | undefined, known: Known): string | null | undefined {
  const called = unwrap(node, "FuncCall");
  const name = called && nameOfCall(called) === "current_setting" ? constantText(called.args?.[0]) : null;
  return name?.includes(".") ? known.setting?.(name.toLowerCase()) : undefined;
}

function call(called: FuncCall, known: Known): Texts | undefined {
  const setting = settingIn({ FuncCall: called }, known);
  if (typeof setting === "string") return setting.includes(HOLE) ? ANYTHING : [setting];
  const apply = FUNCTIONS.get(nameOfCall(called));
  if (!apply || called.func_variadic) return undefined;
  return combine(
    (called.args ?? []).map((argument) => fold(argument, known)),
    apply,
  );
}

function coalesce([first, ...rest]: Node[], known: Known): Texts {
  if (!first) return [];
  const setting = settingIn(first, known);
  if (setting === null) return coalesce(rest, known);
  return setting === undefined ? [...fold(first, known), ...coalesce(rest, known)] : fold(first, known);
}

function cast({ arg, typeName }: TypeCast, known: Known): Texts | undefined {
  const type = words(typeName?.names).join(".");
  if (typeName?.arrayBounds) return ANYTHING;
  // A length would cut the text short.
  return /^(pg_catalog\.)?(text|varchar)$/.test(type) && !typeName?.typmods ? fold(arg, known) : byType(type);
}

function valueOf(value: Value, known: Known): Texts {
  if (value === null) return ANYTHING;
  if (typeof value === "string") return fold(parseExpression(value), known);
  // Postgres rejects a name that is both a variable and a column, unless told which to prefer.
  const catalogs = catalogsRead(value.query);
  return fold(selectedColumn(value.query, value.column), { ...known, variables: new Map(), catalogs });
}

function variableValue(name: string, known: Known): Texts | undefined {
  const [record = "", field] = name.split(".");
  const { type = "", values = [] } = known.variables.get(name) ?? {};
  const others = new Map(known.variables);
  others.delete(name);
  if (field !== undefined) {
    const rows = known.variables.get(record);
    if (rows?.type !== "record" || values.length > 0) return undefined;
    const fieldOf = (row: Value): Value => (typeof row === "object" && row ? { ...row, column: field } : null);
    return either(rows.values.map((row) => valueOf(fieldOf(row), known)));
  }
  if (byType(type) || !TEXT_TYPE.test(type)) return byType(type);
  return either(values.map((value) => valueOf(value, { ...known, variables: others })));
}

/** A name that is, or is qualified by, a variable's may not be the catalog's column. */
function isCatalogName([first = "", second, third]: string[], { catalogs, declared }: Known): boolean {
  if (!catalogs || third !== undefined || declared?.has(first) !== false) return false;
  return second === undefined ? NAME_COLUMN.test(first) : catalogs.includes(first) && NAME_COLUMN.test(second);
}

const FOLDERS: Handlers<Texts | undefined, Known> = {
  A_Const: (constant) => {
    const value = literal({ A_Const: constant });
    return [typeof value === "string" || constant.ival ? String(value) : value === null ? RAW : HOLE];
  },
  A_Expr: ({ kind, name, lexpr, rexpr }, known) => {
    const operator = kind === "AEXPR_OP" ? words(name).join(".") : "";
    const sides = [lexpr, rexpr].map((side) => fold(side, known));
    if (operator === "||") return combine(sides, (values) => values.join(""));
    return /^[-+*/%]$/.test(operator) && sides.flat().every((side) => /^\d+$/.test(side)) ? [HOLE] : ANYTHING;
  },
  CaseExpr: ({ args, defresult }, known) =>
    either([...unwrapAll(args, "CaseWhen").map(({ result }) => result), defresult].map((each) => fold(each, known))),
  CoalesceExpr: ({ args = [] }, known) => either([coalesce(args, known)]),
  ColumnRef: ({ fields }, known) =>
    isCatalogName(words(fields), known) ? [CATALOG_NAME] : variableValue(words(fields).join("."), known),
  FuncCall: call,
  TypeCast: cast,
};

/** The texts that an expression may yield, with a marker for each part that is known only when it runs. */
export const fold = (node: Node | undefined, known: Known): Texts =>
  (node && dispatch(node, FOLDERS, known)) ?? ANYTHING;
