/** Changes of rights that no undo makes good: to Belay's own logins, and to who may read what is there. */
import { parseSync } from "libpg-query";
import type { CreatePolicyStmt, GrantStmt, Node, RoleSpec, TypeCast } from "libpg-query";
import { onName, onTable } from "../reach/result.ts";
import type { Scope, Walk } from "../reach/walk.ts";
import {
  type Fact,
  hasHole,
  hazard,
  HOLE,
  type DatabaseAccessChange,
  type Opening,
  type RoleChange,
} from "../syntax/facts.ts";
import { dispatch, type Handlers, option, tableName, unwrap, unwrapAll } from "../syntax/tree.ts";
import { bars } from "./barring-settings.ts";
import { objectOf } from "./change.ts";

const OPENINGS: Record<Opening["by"], string> = {
  grant: "a grant to PUBLIC",
  disable: "switching row security off",
  "no-force": "no longer forcing row security",
  policy: "a policy",
  "dropped-policy": "dropping a restrictive policy",
};

/** For the logins and databases that are not Belay's. No undo gives back the time for which they were unusable. */
const LOCKS_OUT = hazard("schema", "it could keep a login from connecting or from working");

const changesAccess = (database = ""): Fact[] => [{ is: "changes-access", database }, LOCKS_OUT];

const changesRole = (role: string | undefined): RoleChange => ({ is: "changes-role", role: role ?? null });

const changesRoles = (roles: (RoleSpec | undefined)[]): RoleChange[] =>
  roles.flatMap((role) => (role && role.roletype !== "ROLESPEC_PUBLIC" ? changesRole(role.rolename) : []));

const traced = (changes: RoleChange[]): Fact[] => changes.map((change) => ({ ...change, leavesTrace: true }));

/** Those that ALTER GROUP or CREATE ROLE adds to a role, and those whose member the new role becomes. */
const memberships = (options: Node[] | undefined): RoleSpec[] =>
  ["rolemembers", "adminmembers", "addroleto"].flatMap((name) =>
    unwrapAll(unwrap(option(options, name)?.arg, "List")?.items, "RoleSpec"),
  );

const ON_ROWS = ["select", "insert", "update", "delete", "truncate"];

function grantToPublic({ is_grant, objtype, targtype, objects = [], grantees, privileges: listed }: GrantStmt): Fact[] {
  const isPublic = unwrapAll(grantees, "RoleSpec").some(({ roletype }) => roletype === "ROLESPEC_PUBLIC");
  if (!is_grant || !isPublic || objtype !== "OBJECT_TABLE") return [];
  const named = unwrapAll(listed, "AccessPriv").map(({ priv_name = "" }) => priv_name);
  const privileges = named.length > 0 && named.every((name) => ON_ROWS.includes(name)) ? named : ON_ROWS;
  return objects.map((object) => {
    const { schema, name } = objectOf(object, objtype);
    return targtype === "ACL_TARGET_ALL_IN_SCHEMA"
      ? { is: "opens", by: "grant", table: { schema: name, name: "*" }, all: true, privileges }
      : { is: "opens", by: "grant", table: { schema, name }, privileges };
  });
}

/** Any login may owe CONNECT to PUBLIC or to a role of which it is a member, and an undo needs TEMPORARY too. */
function revokeOnDatabase({ objects = [], grantees, privileges, grant_option }: GrantStmt): Fact[] {
  const roles = unwrapAll(grantees, "RoleSpec");
  const named = unwrapAll(privileges, "AccessPriv").map(({ priv_name }) => priv_name);
  if (grant_option || (named.length > 0 && named.every((name) => name === "create"))) return changesRoles(roles);
  if (!roles.some(({ roletype }) => roletype === "ROLESPEC_PUBLIC")) return [...changesRoles(roles), LOCKS_OUT];
  return [
    ...changesRoles(roles),
    ...objects.flatMap((object) => changesAccess(objectOf(object, "OBJECT_DATABASE").name)),
  ];
}

/** Postgres writes a text constant back with a cast. */
const termsOf = ({ cmd_name, permissive, roles, qual, with_check }: CreatePolicyStmt): string =>
  JSON.stringify([cmd_name, permissive, roles, qual, with_check], (key, value: { TypeCast?: TypeCast } | null) => {
    const { arg, typeName } = value?.TypeCast ?? {};
    const isText = unwrap(arg, "A_Const")?.sval && unwrap(typeName?.names?.at(-1), "String")?.sval === "text";
    return /location|^rexpr_list_/.test(key) ? undefined : isText ? arg : value;
  });

const termsIn = (sql: string): string | undefined =>
  unwrapAll(
    parseSync(sql).stmts?.flatMap(({ stmt }) => stmt ?? []),
    "CreatePolicyStmt",
  ).map(termsOf)[0];

const READERS: Handlers<Fact[]> = {
  AlterRoleStmt: ({ role, options }) => traced(changesRoles([role, ...memberships(options)])),
  CreateRoleStmt: ({ options }) => traced(changesRoles(memberships(options))),
  DropRoleStmt: ({ roles }) => changesRoles(unwrapAll(roles, "RoleSpec")),
  RenameStmt: ({ renameType, subname }) => (renameType === "OBJECT_ROLE" ? [changesRole(subname)] : []),
  // A member of Belay's role could log in past the gateway with all of its rights.
  GrantRoleStmt: ({ granted_roles, grantee_roles }) =>
    traced([
      ...changesRoles(unwrapAll(grantee_roles, "RoleSpec")),
      ...unwrapAll(granted_roles, "AccessPriv").map(({ priv_name }) => changesRole(priv_name)),
    ]),
  AlterRoleSetStmt: ({ role, database, setstmt }) => [
    ...(bars(setstmt) ? [changesRole(role?.rolename), LOCKS_OUT] : []),
    ...(role || database ? [] : [hazard("schema", "there is no inverse for a setting of all roles")]),
  ],
  AlterDatabaseSetStmt: ({ dbname, setstmt }) => (bars(setstmt) ? changesAccess(dbname) : []),
  AlterOwnerStmt: ({ objectType, object }) =>
    objectType === "OBJECT_DATABASE" ? changesAccess(objectOf(object, objectType).name) : [],
  AlterDatabaseStmt: ({ dbname, options }) =>
    option(options, "connection_limit") || option(options, "allow_connections") ? changesAccess(dbname) : [],

  GrantStmt: (grant) =>
    !grant.is_grant && grant.objtype === "OBJECT_DATABASE" ? revokeOnDatabase(grant) : grantToPublic(grant),
  AlterTableStmt: ({ relation, cmds }) =>
    unwrapAll(cmds, "AlterTableCmd").flatMap(({ subtype }): Fact[] => {
      const by = subtype === "AT_DisableRowSecurity" ? "disable" : subtype === "AT_NoForceRowSecurity" && "no-force";
      return by ? [{ is: "opens", by, table: tableName(relation) }] : [];
    }),
  CreatePolicyStmt: (policy) =>
    policy.permissive && policy.cmd_name !== "insert"
      ? [
          {
            is: "opens",
            by: "policy",
            table: tableName(policy.table),
            policy: policy.policy_name,
            terms: termsOf(policy),
          },
        ]
      : [],
  AlterPolicyStmt: ({ table, qual, roles }) =>
    qual || roles ? [{ is: "opens", by: "policy", table: tableName(table) }] : [],
  DropStmt: ({ removeType, objects = [] }) =>
    (removeType === "OBJECT_POLICY" ? objects : []).map((object) => {
      const { schema, name, member } = objectOf(object, removeType);
      return { is: "opens", by: "dropped-policy", table: { schema, name }, policy: member?.name };
    }),
};

export const readRights = (node: Node): Fact[] => dispatch(node, READERS, undefined) ?? [];

export function judgeRoleChange({ role }: RoleChange, { result, ownRoles }: Walk): void {
  if (role !== null && !role.includes(HOLE) && !ownRoles.includes(role)) return;
  if (ownRoles.length === 0) return;
  const which = role !== null && ownRoles.includes(role) ? `role ${role}, which is` : "a role that may be";
  result.hazard("forbidden", `it changes the password, login or rights of ${which} Belay's own login`);
}

export function judgeAccessChange({ database }: DatabaseAccessChange, { result, scratch }: Walk): void {
  if (database === scratch.protectedName || database.includes(HOLE))
    result.hazard("forbidden", "it could keep Belay's own login out of the protected database");
}

export function judgeOpening({ by, table, all, policy, terms, privileges }: Opening, scope: Scope, walk: Walk): void {
  if (walk.scratch.isHere) return;
  const opens = OPENINGS[by];
  const exposed = hasHole(table)
    ? undefined
    : walk.ask("exposure", { ...walk.locate(table, scope), by, all, policy, privileges });
  // A restore or an idempotent migration drops a policy and puts it back. Held, it would leave the table without.
  const widened = exposed?.filter(({ dropped }) => !dropped.some((sql) => termsIn(sql) === terms));
  for (const about of widened?.map((one) => onTable(one)) ?? [onName(table)])
    walk.result.effect({ op: "alter", ...about, opens });
}
