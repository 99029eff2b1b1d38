import type { Node, ObjectType, RangeVar, TypeName } from "libpg-query";
import type { Hazard } from "../../../../oracle/effect.ts";
import type { ObjectName, SchemaChange } from "../syntax/facts.ts";
import {
  dispatch,
  nameOf,
  option,
  quoteName,
  tableName,
  unwrap,
  unwrapAll,
  words,
  type Handlers,
} from "../syntax/tree.ts";

export const change = (op: SchemaChange["op"], object: ObjectName, more: Partial<SchemaChange> = {}): SchemaChange => ({
  is: "change",
  op,
  object,
  ...more,
});

export const OUTSIDE: Hazard = { kind: "outside", reason: "is changed outside the transaction" };

export const pinsDatabase = (options: Node[] | undefined): boolean =>
  ["is_template", "oid"].some((name) => option(options, name));

const TYPE_WORDS: Partial<Record<ObjectType, string>> = {
  OBJECT_ATTRIBUTE: "column",
  OBJECT_DOMCONSTRAINT: "constraint",
  OBJECT_FDW: "foreign-data wrapper",
  OBJECT_FOREIGN_SERVER: "server",
  OBJECT_LARGEOBJECT: "large object",
  OBJECT_MATVIEW: "materialized view",
  OBJECT_OPCLASS: "operator class",
  OBJECT_OPFAMILY: "operator family",
  OBJECT_STATISTIC_EXT: "statistics object",
  OBJECT_TABCONSTRAINT: "constraint",
  OBJECT_TSCONFIGURATION: "text search configuration",
  OBJECT_TSDICTIONARY: "text search dictionary",
  OBJECT_TSPARSER: "text search parser",
  OBJECT_TSTEMPLATE: "text search template",
};

export const typeWord = (type: ObjectType = "OBJECT_TABLE"): string =>
  TYPE_WORDS[type] ?? type.replace("OBJECT_", "").replaceAll("_", " ").toLowerCase();

export const MEMBER_TYPES = new Set(["column", "constraint", "trigger", "policy", "rule"]);

export const relationObject = (relation: RangeVar | undefined, type = "table"): ObjectName => ({
  type,
  ...tableName(relation),
});

export const memberObject = (relation: RangeVar | undefined, type: string, name = ""): ObjectName => ({
  ...relationObject(relation),
  member: { type, name },
});

export const namedObject = (type: string, parts: Node[] | undefined): ObjectName => ({ type, ...nameOf(words(parts)) });

const typeText = ({ names, arrayBounds, pct_type }: TypeName): string =>
  words(names).map(quoteName).join(".") + (pct_type ? "%type" : "") + (arrayBounds ? "[]" : "");

function listedObject(items: Node[], type: string): ObjectName {
  const parts = words(items);
  const [first, second] = unwrapAll(items, "TypeName");
  if (first && type === "constraint")
    return { ...namedObject("domain", first.names), member: { type, name: parts.join() } };
  if (first) return { type, name: typeText(first), signature: second ? [typeText(second)] : parts };
  if (MEMBER_TYPES.has(type)) {
    return { type: "table", ...nameOf(parts.slice(0, -1)), member: { type, name: parts.at(-1) ?? "" } };
  }
  if (/^operator (class|family)$/.test(type)) return { type, ...nameOf(parts.slice(1)), signature: parts.slice(0, 1) };
  return { type, ...nameOf(parts) };
}

const NAMERS: Handlers<ObjectName, string> = {
  String: ({ sval = "" }, type) => ({ type, name: sval }),
  Integer: ({ ival }, type) => ({ type, name: String(ival) }),
  Float: ({ fval = "" }, type) => ({ type, name: fval }),
  RangeVar: relationObject,
  TypeName: ({ names }, type) => namedObject(type, names),
  List: ({ items = [] }, type) => listedObject(items, type),
  ObjectWithArgs: ({ objname, objargs = [], args_unspecified }, type) => ({
    ...namedObject(type, objname),
    ...(!args_unspecified && { signature: objargs.map((each) => typeText(unwrap(each, "TypeName") ?? {})) }),
  }),
};

/** The object of a DROP, a COMMENT, a GRANT or the like, which the grammar spells in several ways. */
export function objectOf(node: Node | undefined, objectType: ObjectType | undefined): ObjectName {
  const type = typeWord(objectType);
  return (node && dispatch(node, NAMERS, type)) ?? { type, name: "" };
}

export const roleObjects = (roles: Node[] | undefined, type: string): ObjectName[] =>
  unwrapAll(roles, "RoleSpec").map(({ rolename, roletype = "" }) => ({
    type,
    name: rolename ?? roletype.replace("ROLESPEC_", ""),
  }));
