import pg from "pg";
import type { Backend } from "../../../base/backend.ts";
import { roleOf } from "../../../base/connect.ts";
import { Arming, armingFindings, unarmedTables, type UnarmedTable } from "./arming.ts";
import { ADMINISTRATOR, type Diagnosis, list, runBy, verdictOn } from "./diagnosis.ts";
import { preflight } from "./preflight.ts";
import { rowOf, rowsOf } from "../query.ts";
import { installedSchema, isCurrent, rehearseInstall } from "./install.ts";

export type { Diagnosis };

interface Survey {
  admin: string;
  version: string;
  isSuperuser: boolean;
  databaseOwner: string;
  ownsDatabase: boolean;
  /** The roles that the admin role may make others members of. */
  grantable: string[];
  counts: boolean;
  canSilence: boolean;
  canUseTemporary: boolean;
  backendIsSuperuser: boolean;
  backendOwnsBelay: boolean;
  intact: boolean;
  tables: number;
  withTriggers: string[];
  /** Tables whose row security applies to the admin role as their owner, and as a mere user. */
  forced: string[];
  hidden: string[];
  unwritable: string[];
  /** The owners of those, but for any whose rights the admin role has. */
  unwritableOwners: string[];
  foreign: string[];
  hinderedDumpers: string[];
  /** What is wrong with the capture triggers, by table. */
  triggerFaults: Record<string, string>;
  /** Tables whose constraints' triggers are disabled. */
  unchecked: string[];
  checkAgain: string | null;
}

/** A role whose rights the admin role lacks, with what it owns. */
interface Owner {
  name: string;
  isSuperuser: boolean;
  objects: string[];
}

const asSuperuser = ({ isSuperuser }: Survey, sql: string): string => runBy(!isSuperuser && ADMINISTRATOR, sql);

/** Never membership of a superuser: agents may run as the admin role, and could then become one. */
function gainRightsOf(owners: Omit<Owner, "objects">[], { grantable }: Survey, admin: string): string {
  const superuser = owners.find(({ isSuperuser }) => isSuperuser);
  if (superuser)
    return `Put ${superuser.name} in BELAY_ADMIN_URL, or have it give those objects to a role that is no superuser and runs the agents.`;
  const names = owners.map(({ name }) => name);
  const mayGrant = names.every((name) => grantable.includes(name));
  return runBy(
    !mayGrant && `${ADMINISTRATOR}, unless the host keeps those roles to itself,`,
    `GRANT ${names.join(", ")} TO ${admin};`,
  );
}

function capture(survey: Survey, unarmed: UnarmedTable[], admin: string): Diagnosis {
  const ofOthers = new Map(unarmed.filter(({ owned }) => !owned).map((table) => [table.owner, table.ownerIsSuperuser]));
  const owners = [...ofOthers].map(([name, isSuperuser]) => ({ name, isSuperuser }));
  const mend = owners.length > 0 ? gainRightsOf(owners, survey, admin) : "belay install";
  const states = [...new Set(Object.values(survey.triggerFaults))].join(" or ");
  return verdictOn(
    "capture",
    `all ${survey.tables} tables have working capture triggers`,
    unarmed.length > 0 && [
      `writes to ${list(unarmed.map(({ name }) => name))} cannot be captured or proved: the triggers are ${states}`,
      mend,
    ],
  );
}

function triggers({ canSilence, withTriggers }: Survey, admin: string): Diagnosis {
  if (canSilence || withTriggers.length === 0)
    return {
      check: "triggers",
      ok: true,
      message: "an undo can keep your triggers from firing again, and blocks no table for that",
    };
  return {
    check: "triggers",
    ok: true,
    message: `to bring rows of ${list(withTriggers)} back or remove them, an undo disables their triggers, which blocks other writers until it ends`,
    mend: runBy(
      "a superuser, if the host has one. This is optional, and spares the undo that lock",
      `GRANT SET ON PARAMETER session_replication_role TO ${admin};`,
    ),
  };
}

function schemaChanges(owners: Owner[], survey: Survey, admin: string): Diagnosis {
  const holdings = owners.map(({ name, objects }) =>
    objects.length > 0 ? `${list(objects)}, owned by ${name}` : `what ${name} creates`,
  );
  return verdictOn(
    "schema changes",
    `${admin} has the owner's rights over every object, and over those that agents can create`,
    owners.length > 0 && [
      `${admin} cannot undo schema changes to ${holdings.join("; nor to ")}`,
      gainRightsOf(owners, survey, admin),
    ],
  );
}

function enforcement({ backendIsSuperuser, backendOwnsBelay }: Survey, backend: string): Diagnosis {
  if (!backendIsSuperuser && !backendOwnsBelay)
    return { check: "enforcement", ok: true, message: `agents run as ${backend}, which cannot change schema belay` };
  return {
    check: "enforcement",
    ok: true,
    message: `agents run as ${backend}, which ${backendIsSuperuser ? "is a superuser" : "owns schema belay"}, so Belay prevents accidents but not a determined agent`,
    mend: "Put a lesser role in BELAY_BACKEND_URL and the tables' owner in BELAY_ADMIN_URL.",
  };
}

/** What is and is not protected in an installed database. */
async function coverage(client: pg.Client, backendRole: string): Promise<Diagnosis[]> {
  const survey = await rowOf<Survey>(client, "install/survey", backendRole);
  const [admin, backend, database] = [
    pg.escapeIdentifier(survey.admin),
    pg.escapeIdentifier(backendRole),
    pg.escapeIdentifier(client.database ?? ""),
  ];
  const { unwritable, forced, hidden, foreign, unchecked, hinderedDumpers } = survey;
  return [
    verdictOn(
      "schema",
      `schema belay is installed and intact, on Postgres ${survey.version}`,
      !survey.intact && ["Belay's routines have been altered", "belay install"],
    ),
    capture(survey, await unarmedTables(client), admin),
    verdictOn(
      "witness",
      "Postgres counts each transaction's writes",
      !survey.counts && [
        "track_counts is off, so no write can be proved",
        runBy(
          !survey.isSuperuser && "a superuser (on a host, switch it on in the server's parameters)",
          `ALTER DATABASE ${database} SET track_counts = on;`,
        ),
      ],
    ),
    triggers(survey, admin),
    verdictOn(
      "constraints",
      "no foreign key is switched off",
      unchecked.length > 0 && [
        `DISABLE TRIGGER ALL has left the foreign keys of ${list(unchecked)} unchecked, and a row that breaks one may not be restorable`,
        asSuperuser(survey, survey.checkAgain ?? ""),
      ],
    ),
    schemaChanges(await rowsOf<Owner>(client, "install/other-owners", backendRole), survey, admin),
    verdictOn(
      "privileges",
      `${admin} can read and write every table`,
      unwritable.length > 0 && [
        `${admin} cannot undo writes to ${list(unwritable)}`,
        runBy(
          survey.unwritableOwners.join(" and "),
          `GRANT SELECT, INSERT, UPDATE, DELETE ON ${unwritable.join(", ")} TO ${admin};`,
        ),
      ],
    ),
    verdictOn(
      "row security",
      forced.length > 0
        ? `an undo in ${list(forced)} lifts forced row security within its transaction, which blocks readers too until it ends`
        : `no policy hides rows from ${admin}`,
      hidden.length > 0 && [
        `row security hides rows of ${list(hidden)}, so writes to them cannot be proved`,
        // The admin role may be the application's too, which Belay cannot see.
        `Ask ${ADMINISTRATOR} for a new login that only Belay uses, a member of ${admin} that bypasses row security, and install Belay with that in BELAY_ADMIN_URL. Until then a person can approve such writes.`,
      ],
    ),
    verdictOn(
      "temporary tables",
      "an undo can make its working tables",
      !survey.canUseTemporary && [
        "an undo needs temporary tables",
        runBy(!survey.ownsDatabase && survey.databaseOwner, `GRANT TEMPORARY ON DATABASE ${database} TO ${admin};`),
      ],
    ),
    verdictOn(
      "pg_dump",
      `Belay's tables do not get in the way of a pg_dump by ${backend}`,
      hinderedDumpers.length > 0 && [
        `pg_dump by ${list(hinderedDumpers)} would fail on Belay's tables`,
        "belay install",
      ],
    ),
    {
      check: "foreign tables",
      ok: true,
      message: foreign.length > 0 ? `writes to ${list(foreign)} are never provable` : "there are none",
    },
    enforcement(survey, backend),
  ];
}

/** What an installation would meet, tried in a transaction that is rolled back. */
async function rehearsal(client: pg.Client, backendRole: string, isInstalled: boolean): Promise<Diagnosis[]> {
  await client.query("begin");
  try {
    const refusal = isInstalled ? undefined : await rehearseInstall(client, backendRole);
    if (refusal) return [refusal];
    const obstacles = await new Arming().rehearse(client);
    // Once Belay is installed, the check of capture covers other owners' tables.
    return armingFindings(obstacles.filter(({ kind }) => !isInstalled || kind !== "not owned"));
  } finally {
    await client.query("rollback").catch(() => {});
  }
}

export async function diagnose(client: pg.Client, logins: { admin: Backend; backend: Backend }): Promise<Diagnosis[]> {
  const preconditions = await preflight(client, logins);
  const found = preconditions.map(({ stops: _stops, ...finding }) => finding);
  const installed = await installedSchema(client);
  const user = roleOf(logins.backend);
  const isWritable = !preconditions.some(({ check }) => check === "primary" || check === "privileges");
  if (isWritable && (!installed || isCurrent(installed))) found.push(...(await rehearsal(client, user, !!installed)));
  if (isCurrent(installed)) return [...(await coverage(client, user)), ...found];
  const message = installed
    ? "schema belay is from another version of Belay"
    : "Belay is not installed in this database";
  return [{ check: "schema", ok: false, message, mend: "belay install" }, ...found];
}
