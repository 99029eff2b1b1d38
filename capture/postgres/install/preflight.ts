/** What `install`, `protect` and `doctor` look at before anything is created. */

import pg from "pg";
import type { Backend } from "../../../base/backend.ts";
import { connectClient, disconnectClient } from "../../../base/connect.ts";
import { Failure, messageOf, Refused, UsageError } from "../../../base/errors.ts";
import { TransactionPooler } from "../../../base/pooler.ts";
import { ADMINISTRATOR, type Diagnosis, list, runBy, sentenceOf, verdictOn } from "./diagnosis.ts";
import { rowOf, rowsOf } from "../query.ts";
import { installedSchema, SCHEMA_VERSION } from "./install.ts";

export interface Precondition extends Diagnosis {
  /** The error that it stops an installation with. Without one, a fault is a warning. */
  stops?: Failure;
}

interface Server {
  isReplica: boolean;
  canCreate: boolean;
  role: string;
  database: string;
  databaseOwner: string;
  ownsDatabase: boolean;
}

interface Publication {
  name: string;
  takesNewTables: boolean;
  owner: string;
  canMend: boolean;
  mend: string;
}

const stopping = (finding: Diagnosis, Kind: typeof Failure): Precondition => ({
  ...finding,
  stops: new Kind(`Nothing was installed: ${sentenceOf(finding)}`),
});

function replica({ setting }: Backend): Precondition {
  const message = `${setting} leads to a replica, which takes no writes`;
  return stopping({ check: "primary", ok: false, message, mend: `Put the primary's address in ${setting}.` }, Failure);
}

/** The gateway can start while the agents' login fails, and each agent is then told why. */
async function agentsLogin(backend: Backend): Promise<Precondition[]> {
  try {
    const client = await connectClient(backend, "belay");
    const { isReplica } = await rowOf<Server>(client, "install/preflight").finally(() => disconnectClient(client));
    return isReplica ? [replica(backend)] : [];
  } catch (error) {
    if (!(error instanceof TransactionPooler)) return [{ check: "backend", ok: false, message: messageOf(error) }];
    return [stopping({ check: "pooler", ok: false, message: error.fault, mend: error.advice }, UsageError)];
  }
}

function creation({ role, database, databaseOwner, ownsDatabase }: Server): Precondition {
  const grant = runBy(!ownsDatabase && databaseOwner, `GRANT CREATE ON DATABASE ${database} TO ${role};`);
  const message = `cannot install schema belay: ${role} may not create schemas. BELAY_ADMIN_URL should name the tables' owner`;
  return stopping({ check: "privileges", ok: false, message, mend: grant }, Failure);
}

const whoCanMend = ({ owner, takesNewTables }: Publication): string =>
  takesNewTables ? `${ADMINISTRATOR} (${owner} owns the publication)` : owner;

/** Tables that are published already do no new harm, so only adding some takes the user's word. */
function publications(found: Publication[], addsTables: boolean, allowed: string[]): Precondition {
  const unasked = found.filter(({ name, takesNewTables }) => addsTables && takesNewTables && !allowed.includes(name));
  const named = unasked.length > 0 ? unasked : found;
  const names = list(named.map(({ name }) => pg.escapeIdentifier(name)));
  const finding = verdictOn(
    "publications",
    "none includes Belay's tables",
    named.length > 0 && [
      `Belay's tables ${unasked.length > 0 ? "would be" : "are"} in publication ${names}: a subscriber that lacks them stops at the first captured write, and any other is sent the old rows of every table` +
        (unasked.length > 0 ? '. To install all the same, run "belay install --allow-publication NAME"' : ""),
      named.map((each) => runBy(!each.canMend && whoCanMend(each), each.mend)).join(" "),
    ],
  );
  return unasked.length > 0 ? stopping(finding, Refused) : finding;
}

/** Only reads. `client` is connected as `admin`, so a transaction pooler there has been ruled out. */
export async function preflight(
  client: pg.Client,
  { admin, backend }: { admin: Backend; backend: Backend },
  allowedPublications: string[] = [],
): Promise<Precondition[]> {
  const server = await rowOf<Server>(client, "install/preflight");
  if (server.isReplica) return [replica(admin)];
  const installed = await installedSchema(client);
  const addsTables = (installed?.version ?? 0) < SCHEMA_VERSION;
  return [
    ...(backend === admin ? [] : await agentsLogin(backend)),
    ...(installed || server.canCreate ? [] : [creation(server)]),
    publications(await rowsOf<Publication>(client, "install/publications"), addsTables, allowedPublications),
  ];
}
