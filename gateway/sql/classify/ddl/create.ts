import type { CreateStmt, IntoClause, ObjectType, RangeVar } from "libpg-query";
import { HOLE, STANDALONE, type Fact, type ObjectName, type SchemaChange } from "../syntax/facts.ts";
import { option, unwrap, type Handlers } from "../syntax/tree.ts";
import { change, memberObject, namedObject, OUTSIDE, pinsDatabase, relationObject, typeWord } from "./change.ts";

const create = (object: ObjectName, ifNotExists?: boolean): Fact[] => [change("create", object, { ifNotExists })];

const createGlobal = (type: string, name = "", ifNotExists?: boolean): Fact[] => create({ type, name }, ifNotExists);

const createOutside = (type: string, name = "", more?: Partial<SchemaChange>): Fact[] => [
  change("create", { type, name }, { risk: OUTSIDE, ...more }),
  STANDALONE,
];

/** A block that goes on to use the object would run code that the catalog cannot show yet. */
const createCode = (object: ObjectName, ifNotExists?: boolean): Fact[] => [
  ...create(object, ifNotExists),
  { is: "redefine", name: object.name, by: "code" },
];

const orReplace = (replaces: boolean | undefined, facts: Fact[]): Fact[] =>
  facts.map((fact) => (replaces && fact.is === "change" ? { ...fact, replaces } : fact));

const createRelation = (relation: RangeVar | undefined, type: string, ifNotExists?: boolean): Fact =>
  change("create", relationObject(relation, type), { temporary: relation?.relpersistence === "t", ifNotExists });

/** For CREATE TABLE AS, SELECT INTO and CREATE MATERIALIZED VIEW. */
export const createTable = ({ rel }: IntoClause, type?: ObjectType, ifNotExists?: boolean): Fact[] => [
  createRelation(rel, typeWord(type), ifNotExists),
];

const redefine = (relation: RangeVar | undefined): Fact => ({
  is: "redefine",
  name: relation?.relname ?? "",
  by: "code",
});

function createForeignTable({ relation, if_not_exists, inhRelations = [] }: CreateStmt): Fact[] {
  const parents = inhRelations.map((parent) => redefine(unwrap(parent, "RangeVar")));
  return [createRelation(relation, "foreign table", if_not_exists), redefine(relation), ...parents];
}

export const CREATES: Handlers<Fact[]> = {
  CreateStmt: ({ relation, if_not_exists }) => [createRelation(relation, "table", if_not_exists)],
  CreateForeignTableStmt: ({ base = {} }) => createForeignTable(base),
  CreateSeqStmt: ({ sequence, if_not_exists }) => [createRelation(sequence, "sequence", if_not_exists)],
  ViewStmt: ({ view, replace }) => orReplace(replace, [createRelation(view, "view"), redefine(view)]),
  IndexStmt: ({ relation, idxname, if_not_exists, concurrent }) => [
    ...create(memberObject(relation, "index", idxname), if_not_exists),
    ...(concurrent ? [STANDALONE] : []),
  ],
  CreateTrigStmt: ({ relation, trigname, replace }) =>
    orReplace(replace, createCode(memberObject(relation, "trigger", trigname))),
  CreatePolicyStmt: ({ table, policy_name }) => createCode(memberObject(table, "policy", policy_name)),
  RuleStmt: ({ relation, rulename, replace }) =>
    orReplace(replace, createCode(memberObject(relation, "rule", rulename))),
  CreateStatsStmt: ({ defnames, if_not_exists }) => create(namedObject("statistics object", defnames), if_not_exists),

  CreateFunctionStmt: ({ funcname, is_procedure, replace }) =>
    orReplace(replace, createCode(namedObject(is_procedure ? "procedure" : "function", funcname))),
  DefineStmt: ({ kind, defnames, if_not_exists, replace }) =>
    orReplace(replace, createCode(namedObject(typeWord(kind), defnames), if_not_exists)),
  CompositeTypeStmt: ({ typevar }) => create(relationObject(typevar, "type")),
  CreateEnumStmt: ({ typeName }) => create(namedObject("type", typeName)),
  CreateRangeStmt: ({ typeName }) => create(namedObject("type", typeName)),
  CreateDomainStmt: ({ domainname }) => create(namedObject("domain", domainname)),
  CreateConversionStmt: ({ conversion_name }) => create(namedObject("conversion", conversion_name)),
  CreateOpClassStmt: ({ opclassname }) => create(namedObject("operator class", opclassname)),
  CreateOpFamilyStmt: ({ opfamilyname }) => create(namedObject("operator family", opfamilyname)),
  CreateCastStmt: ({ targettype }) => createCode(namedObject("cast", targettype?.names?.slice(-1))),
  CreateTransformStmt: ({ lang }) => createGlobal("transform", lang),

  CreateSchemaStmt: ({ schemaname, authrole, if_not_exists }) =>
    createGlobal("schema", schemaname ?? authrole?.rolename, if_not_exists),
  CreateExtensionStmt: ({ extname, if_not_exists }) => createGlobal("extension", extname, if_not_exists),
  CreateRoleStmt: ({ role }) => createGlobal("role", role),
  CreateEventTrigStmt: ({ trigname }) => createGlobal("event trigger", trigname),
  CreatePLangStmt: ({ plname }) => createGlobal("language", plname),
  CreateAmStmt: ({ amname }) => createGlobal("access method", amname),
  CreateFdwStmt: ({ fdwname }) => createGlobal("foreign-data wrapper", fdwname),
  CreateForeignServerStmt: ({ servername, if_not_exists }) => createGlobal("server", servername, if_not_exists),
  CreateUserMappingStmt: ({ servername = "", user, if_not_exists }) =>
    create(
      { type: "user mapping", name: user?.rolename ?? "public", signature: [servername] },
      if_not_exists && !!user?.rolename,
    ),
  CreatePublicationStmt: ({ pubname }) => createGlobal("publication", pubname),
  ImportForeignSchemaStmt: ({ local_schema, remote_schema = "" }) =>
    create({ type: "foreign tables", schema: local_schema, name: `* from ${remote_schema}` }),

  CreatedbStmt: ({ dbname, options }) => {
    const copied = option(options, "template")?.arg;
    // Postgres takes a number for a name too.
    const template = copied && (unwrap(copied, "String")?.sval ?? HOLE);
    return createOutside("database", dbname, { template, pins: pinsDatabase(options) });
  },
  CreateTableSpaceStmt: ({ tablespacename }) => createOutside("tablespace", tablespacename),
  CreateSubscriptionStmt: ({ subname }) => createOutside("subscription", subname),
};
