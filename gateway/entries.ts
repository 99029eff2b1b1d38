import { hostAndPort } from "../base/address.ts";
import { Failure, messageOf } from "../base/errors.ts";
import type { Watch } from "../recovery/fence/watch.ts";
import { type SqlGatewayOptions, startSqlGateway } from "./sql/server.ts";
import type { Shutdown } from "./shutdown.ts";

export function explainListenError(host: string, port: number, variable: string) {
  return (error: NodeJS.ErrnoException): never => {
    if (error.syscall !== "listen" && error.syscall !== "getaddrinfo") throw error;
    const address = hostAndPort(host, port);
    if (error.code === "EADDRINUSE") {
      throw new Failure(`${address} is already in use. Stop what listens there, or set ${variable} to another port.`);
    }
    throw new Failure(`Cannot listen on ${address}: ${messageOf(error)}. Check BELAY_HOST and ${variable}.`);
  };
}

/** Opens the SQL port if there is a database, and the S3 port if there is a store. */
export async function startEntries(shutdown: Shutdown, parts: SqlGatewayOptions & { watch?: Watch }) {
  const { host, sqlPort, s3Port, s3 } = parts.settings;
  const open: { drain(): Promise<void>; close(): Promise<void> }[] = [];
  const sql =
    parts.databases.length > 0
      ? await startSqlGateway(parts).catch(explainListenError(host, sqlPort, "BELAY_SQL_PORT"))
      : undefined;
  if (sql) open.push(sql);
  const startS3 = async () => (await import("./object-entry.ts")).startObjects(shutdown, parts);
  const objects =
    s3 &&
    (await startS3()
      .catch(explainListenError(host, s3Port, "BELAY_S3_PORT"))
      .catch(async (error: unknown) => {
        await sql?.close();
        throw error;
      }));
  if (objects) open.push(objects);
  return {
    sql,
    ports: { sqlPort: sql?.port ?? 0, s3Port: objects?.port },
    connections: () => ({ sql: sql?.connections() ?? 0, ...(objects && { s3: objects.connections() }) }),
    /** Both drain before either closes. Safe to repeat. */
    async close(): Promise<void> {
      const closing = open.splice(0);
      await Promise.all(closing.map((entry) => entry.drain())).finally(() =>
        Promise.all(closing.map((entry) => entry.close())),
      );
    },
  };
}
