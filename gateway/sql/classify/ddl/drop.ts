import { STANDALONE, type Fact, type SchemaChange } from "../syntax/facts.ts";
import type { Handlers } from "../syntax/tree.ts";
import { change, objectOf, OUTSIDE, roleObjects } from "./change.ts";

const dropOutside = (type: string, name = "", more?: Partial<SchemaChange>): Fact[] => [
  change("drop", { type, name }, { risk: OUTSIDE, ...more }),
  STANDALONE,
];

export const DROPS: Handlers<Fact[]> = {
  DropStmt: ({ objects = [], removeType, behavior, concurrent }) => {
    // A schema that holds tables counts as dropping them, although without CASCADE the server would refuse.
    const cascade = behavior === "DROP_CASCADE" || removeType === "OBJECT_SCHEMA";
    const drops = objects.map((object) => change("drop", objectOf(object, removeType), { cascade }));
    return concurrent ? [...drops, STANDALONE] : drops;
  },
  DropOwnedStmt: ({ roles, behavior }) =>
    roleObjects(roles, "everything owned by").map((object) =>
      change("drop", object, { cascade: behavior === "DROP_CASCADE", dropsData: true }),
    ),
  DropRoleStmt: ({ roles }) => roleObjects(roles, "role").map((object) => change("drop", object)),
  DropUserMappingStmt: ({ servername = "", user }) => [
    change(
      "drop",
      { type: "user mapping", name: user?.rolename ?? "public", signature: [servername] },
      { unlisted: !user?.rolename },
    ),
  ],
  DropdbStmt: ({ dbname }) => dropOutside("database", dbname, { dropsData: true }),
  DropTableSpaceStmt: ({ tablespacename }) => dropOutside("tablespace", tablespacename),
  DropSubscriptionStmt: ({ subname }) => dropOutside("subscription", subname),
};
