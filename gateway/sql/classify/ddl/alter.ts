import type { GrantStmt, Node, ObjectType, RangeVar, RefreshMatViewStmt, RenameStmt } from "libpg-query";
import { forbidden, OWN_SCHEMA, STANDALONE, type Fact, type ObjectName } from "../syntax/facts.ts";
import { option, tableName, type Handlers } from "../syntax/tree.ts";
import { readAlterTable, sequenceRisk } from "./alter-table.ts";
import { change, MEMBER_TYPES, memberObject, namedObject, objectOf, OUTSIDE, relationObject } from "./change.ts";
import { pinsDatabase, roleObjects, typeWord } from "./change.ts";
import { isOwnObject } from "./own.ts";

const alter = (object: ObjectName): Fact[] => [change("alter", object)];

const alterUnlisted = (type: string, name = ""): Fact[] => [change("alter", { type, name }, { unlisted: true })];

const alterOutside = (type: string, name = ""): Fact[] => [
  change("alter", { type, name }, { unlisted: true, risk: OUTSIDE }),
  STANDALONE,
];

const subjectOf = (type: ObjectType | undefined, relation: RangeVar | undefined, object: Node | undefined) =>
  relation ? relationObject(relation, typeWord(type)) : objectOf(object, type);

function rename({ renameType, relation, object, subname = "", newname = "" }: RenameStmt): Fact[] {
  const type = typeWord(renameType);
  if (MEMBER_TYPES.has(type)) {
    const owner = relation ? relationObject(relation) : objectOf(object, "OBJECT_DOMAIN");
    const taken = isOwnObject({ ...owner, member: { type, name: newname } }) ? [forbidden(`the name ${newname}`)] : [];
    return [change("alter", { ...owner, member: { type, name: subname } }, { newName: newname }), ...taken];
  }
  const subject = relation || object ? subjectOf(renameType, relation, object) : { type, name: subname };
  const taken = isOwnObject({ type, name: newname }) ? [forbidden(`the name ${newname}`)] : [];
  return [change("alter", subject, { newName: newname }), ...taken, { is: "redefine", name: newname, by: "renaming" }];
}

function grant({ targtype, objtype, objects = [] }: GrantStmt): Fact[] {
  const type = targtype === "ACL_TARGET_ALL_IN_SCHEMA" ? "OBJECT_SCHEMA" : objtype;
  return objects.map((object) =>
    change("alter", objectOf(object, type), { unlisted: type === "OBJECT_PARAMETER_ACL" }),
  );
}

/** It changes the schema only by emptying the view, or by filling one that was empty. The proof records any other refresh. */
function refresh({ relation, skipData }: RefreshMatViewStmt): Fact[] {
  const view = relationObject(relation, "materialized view");
  if (skipData) return alter(view);
  return [
    change("alter", { ...view, member: { type: "contents", name: "" } }, { adds: true, ifNotExists: true }),
    { is: "read", table: tableName(relation), refreshes: true },
  ];
}

export const ALTERS: Handlers<Fact[]> = {
  AlterTableStmt: readAlterTable,
  RenameStmt: rename,
  AlterObjectSchemaStmt: ({ objectType, relation, object, newschema }) => {
    const subject = subjectOf(objectType, relation, object);
    const intrudes = newschema === OWN_SCHEMA ? [forbidden(`schema ${OWN_SCHEMA}`)] : [];
    return [...alter(subject), ...intrudes, { is: "redefine", name: subject.name, by: "renaming" }];
  },
  AlterOwnerStmt: ({ objectType, relation, object }) => alter(subjectOf(objectType, relation, object)),
  AlterObjectDependsStmt: ({ objectType, relation, object }) => {
    const trigger = objectType === "OBJECT_TRIGGER" && objectOf(object, objectType).member?.name;
    return alter(trigger ? memberObject(relation, "trigger", trigger) : subjectOf(objectType, relation, object));
  },
  CommentStmt: ({ objtype, object }) => alter(objectOf(object, objtype)),
  SecLabelStmt: ({ objtype, object }) => alter(objectOf(object, objtype)),
  GrantStmt: grant,
  GrantRoleStmt: ({ grantee_roles }) =>
    roleObjects(grantee_roles, "role").flatMap(({ name }) => alterUnlisted("role", name)),
  AlterDefaultPrivilegesStmt: () => alterUnlisted("default privileges"),
  ReassignOwnedStmt: ({ roles }) => roleObjects(roles, "everything owned by").flatMap(alter),

  RefreshMatViewStmt: refresh,
  AlterSeqStmt: ({ sequence, options }) => [
    change("alter", relationObject(sequence, "sequence"), { risk: sequenceRisk(options) }),
  ],
  AlterPolicyStmt: ({ table, policy_name }) => alter(memberObject(table, "policy", policy_name)),
  AlterEnumStmt: ({ typeName, oldVal, newVal = "", skipIfNewValExists }) => [
    change(
      "alter",
      { ...namedObject("type", typeName), member: { type: "label", name: oldVal ?? newVal } },
      { adds: oldVal === undefined, ifNotExists: skipIfNewValExists },
    ),
  ],
  AlterDomainStmt: ({ typeName, subtype, name = "" }) => {
    const domain = namedObject("domain", typeName);
    const dropsConstraint = subtype === "X";
    return dropsConstraint ? [change("drop", { ...domain, member: { type: "constraint", name } })] : alter(domain);
  },
  AlterTypeStmt: ({ typeName }) => alter(namedObject("type", typeName)),
  AlterFunctionStmt: ({ objtype, func = {} }) => alter(objectOf({ ObjectWithArgs: func }, objtype)),
  AlterOperatorStmt: ({ opername = {} }) => alter(objectOf({ ObjectWithArgs: opername }, "OBJECT_OPERATOR")),
  AlterOpFamilyStmt: ({ opfamilyname, amname = "" }) =>
    alter({ ...namedObject("operator family", opfamilyname), signature: [amname] }),
  AlterCollationStmt: ({ collname }) => alter(namedObject("collation", collname)),
  AlterStatsStmt: ({ defnames }) => alter(namedObject("statistics object", defnames)),
  AlterTSDictionaryStmt: ({ dictname }) => alter(namedObject("text search dictionary", dictname)),
  AlterTSConfigurationStmt: ({ cfgname }) => alter(namedObject("text search configuration", cfgname)),
  AlterExtensionContentsStmt: ({ objtype, object }) => alter(objectOf(object, objtype)),

  AlterExtensionStmt: ({ extname }) => alterUnlisted("extension", extname),
  AlterEventTrigStmt: ({ trigname }) => alterUnlisted("event trigger", trigname),
  AlterRoleStmt: ({ role }) => alterUnlisted("role", role?.rolename),
  AlterRoleSetStmt: ({ role }) => alterUnlisted("settings of role", role?.rolename),
  AlterFdwStmt: ({ fdwname }) => alterUnlisted("foreign-data wrapper", fdwname),
  AlterForeignServerStmt: ({ servername }) => alterUnlisted("server", servername),
  AlterUserMappingStmt: ({ servername }) => alterUnlisted("user mapping", servername),
  AlterPublicationStmt: ({ pubname }) => alterUnlisted("publication", pubname),
  AlterTableMoveAllStmt: ({ orig_tablespacename }) => alterUnlisted("everything in tablespace", orig_tablespacename),
  AlterDatabaseSetStmt: ({ dbname }) => alterUnlisted("database", dbname),
  AlterDatabaseRefreshCollStmt: ({ dbname }) => alterUnlisted("database", dbname),
  AlterDatabaseStmt: ({ dbname, options }) =>
    option(options, "tablespace")
      ? alterOutside("database", dbname)
      : [change("alter", { type: "database", name: dbname ?? "" }, { unlisted: true, pins: pinsDatabase(options) })],

  AlterSystemStmt: ({ setstmt }) => alterOutside("system setting", setstmt?.name),
  AlterSubscriptionStmt: ({ subname }) => alterOutside("subscription", subname),
  AlterTableSpaceOptionsStmt: ({ tablespacename = "" }) => [
    change("alter", { type: "tablespace", name: tablespacename }, { risk: OUTSIDE }),
  ],
};
