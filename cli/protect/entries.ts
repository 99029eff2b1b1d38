import { Failure, messageOf } from "../../base/errors.ts";
import type { ProtectedDatabase } from "../../capture/postgres/database.ts";
import { type SqlGatewayOptions, startSqlGateway } from "../../gateway/sql/server.ts";
import type { Cleanup } from "../cleanup.ts";
import { hostAndPort } from "../run-environment.ts";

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

/** Opens the SQL port if there is a database, and the S3 port if there is a store. Both drain before either closes. */
export async function startEntries(
  listeners: Cleanup,
  database: ProtectedDatabase | undefined,
  parts: Omit<SqlGatewayOptions, "database">,
) {
  const { host, sqlPort, s3Port, s3 } = parts.settings;
  const sql =
    database &&
    listeners.closing(
      await startSqlGateway({ ...parts, database }).catch(explainListenError(host, sqlPort, "BELAY_SQL_PORT")),
    );
  const objects =
    s3 &&
    listeners.closing(
      await import("./objects.ts")
        .then(({ startObjects }) => startObjects(listeners, { ...parts, resource: database }))
        .catch(explainListenError(host, s3Port, "BELAY_S3_PORT")),
    );
  listeners.defer(() => Promise.all([sql?.drain(), objects?.drain()]));
  return {
    ports: { sqlPort: sql?.port ?? 0, s3Port: objects?.port },
    connections: () => ({ sql: sql?.connections() ?? 0, ...(objects && { s3: objects.connections() }) }),
  };
}
