import { parseSync, type DefElem, type Node, type RangeVar } from "libpg-query";
import { HOLE, type Context, type Name } from "./facts.ts";
import { standardize } from "../../../../base/sql-lexer.ts";

type KeysOf<Union> = Union extends unknown ? keyof Union : never;
export type Tag = KeysOf<Node>;
export type Body<T extends Tag> = Extract<Node, Record<T, unknown>>[T];
export type Handlers<Result, Extra = void> = { [T in Tag]?: (body: Body<T>, extra: Extra) => Result };

export const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null;

/** A node is an object with a single key, which names its type. */
export const tagOf = (node: object): string => Object.keys(node)[0] ?? "";

export function unwrap<T extends Tag>(node: object | undefined, tag: T): Body<T> | undefined {
  const tagged: { [K in T]?: Body<K> } | undefined = node;
  return tagged?.[tag];
}

export const unwrapAll = <T extends Tag>(nodes: Node[] | undefined, tag: T): Body<T>[] =>
  (nodes ?? []).flatMap((node) => unwrap(node, tag) ?? []);

export function dispatch<Result, Extra>(node: object, handlers: Handlers<Result, Extra>, extra: Extra) {
  const tag = tagOf(node);
  const handler: ((body: unknown, extra: Extra) => Result) | undefined = Reflect.get(handlers, tag);
  return handler?.(Reflect.get(node, tag), extra);
}

/** Every object in a tree. A loop, because trees that Postgres accepts can be deeper than our stack. */
export function* descendants(root: unknown): Generator<Record<string, unknown>> {
  const pending = [root];
  while (pending.length > 0) {
    const value = pending.pop();
    if (!isObject(value)) continue;
    if (!Array.isArray(value)) yield value;
    for (const child of Object.values(value)) pending.push(child);
  }
}

export const findAll = <T extends Tag>(root: unknown, tag: T): Body<T>[] =>
  [...descendants(root)].flatMap((node) => unwrap(node, tag) ?? []);

export const words = (nodes: Node[] | undefined): string[] => unwrapAll(nodes, "String").map(({ sval }) => sval ?? "");

export function nameOf(parts: string[]): Name {
  const [name = "", schema] = parts.toReversed();
  return schema === undefined ? { name } : { schema, name };
}

export const tableName = ({ schemaname, relname = "" }: RangeVar = {}): Name =>
  schemaname === undefined ? { name: relname } : { schema: schemaname, name: relname };

export function withoutCasts(node: Node | undefined): Node | undefined {
  let inner = node;
  while (inner && "TypeCast" in inner) inner = inner.TypeCast.arg;
  return inner;
}

/** A literal's value. The parser leaves out fields that hold zero, false or nothing. */
export function literal(node: Node | undefined): string | number | boolean | null | undefined {
  const constant = unwrap(node, "A_Const");
  if (constant?.isnull) return null;
  if (constant?.ival) return constant.ival.ival ?? 0;
  if (constant?.fval) return Number(constant.fval.fval);
  if (constant?.boolval) return constant.boolval.boolval ?? false;
  return constant?.sval ? (constant.sval.sval ?? "") : undefined;
}

export function constantText(node: Node | undefined): string | null {
  const value = literal(withoutCasts(node));
  return typeof value === "string" && !value.includes(HOLE) ? value : null;
}

export const option = (options: Node[] | undefined, name: string): DefElem | undefined =>
  unwrapAll(options, "DefElem").findLast(({ defname }) => defname === name);

export function isOn(options: Node[] | undefined, name: string): boolean {
  const found = option(options, name);
  const number = unwrap(found?.arg, "Integer");
  if (number) return Boolean(number.ival);
  return found !== undefined && !/^(false|off)$/i.test(unwrap(found.arg, "String")?.sval ?? "");
}

/** Throws on a syntax error. */
export function parseStatements(sql: string, { standardStrings }: Context): Node[] {
  const { stmts = [] } = parseSync(standardize(sql, standardStrings).text || " ");
  return stmts.flatMap(({ stmt }) => stmt ?? []);
}

export const quoteName = (name: string): string => `"${name.replaceAll('"', '""')}"`;

export const quoteText = (text: string): string => `E'${text.replaceAll(/['\\]/g, "$&$&")}'`;
