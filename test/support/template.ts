import pg from "pg";
import { installSchema } from "../../capture/postgres/install/install.ts";

/** A database with schema `belay`, which is quicker to copy than to install. */
export const TEMPLATE = "installed_template";
const INSTALLER = "template_installer";

export async function createTemplate(cluster: pg.Client, templateUrl: string): Promise<void> {
  await cluster.query(`create role ${INSTALLER}`);
  await cluster.query(`create database ${TEMPLATE} owner ${INSTALLER} template template0`);
  const client = new pg.Client(templateUrl);
  await client.connect();
  await client.query(`set role ${INSTALLER}`);
  await installSchema(client, INSTALLER);
  // Otherwise each copy would carry the installation's dead rows, and work out anew which they are.
  await client.query("reset role");
  await client.query("vacuum full pg_proc, pg_depend, pg_class, pg_attribute, pg_type").finally(() => client.end());
  await cluster.query(
    `alter database ${TEMPLATE} owner to postgres; alter database ${TEMPLATE} allow_connections false`,
  );
}

/** Makes a copy's schema as if this role had installed it. A gateway would install over routines that are newer than its record. */
export const handOverTo = (role: string): string =>
  `reassign owned by ${INSTALLER} to ${role}; update belay.installation set catalog_digest = catalog_digest`;

/** Whether an installation would go differently after this SQL than before it. */
export const affectsInstallation = (setupSql: string): boolean =>
  /belay|default privileges|event trigger|publication|alter (role|database)/i.test(setupSql);
