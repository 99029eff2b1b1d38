import type pg from "pg";
import { type Backend, parseBackendUrl } from "../../base/backend.ts";
import { connectClient, disconnectClient } from "../../base/connect.ts";
import { sqlFiles } from "../../base/sql-file.ts";

export const queryText = sqlFiles(new URL("sql/", import.meta.url));

/** The rows of the query in `sql/NAME.sql`. */
export const rowsOf = async <Row extends object>(client: pg.Client, name: string, ...values: unknown[]) =>
  (await client.query<Row>(queryText(name), values)).rows;

export const countOf = async (client: pg.Client, name: string, ...values: unknown[]): Promise<number> =>
  (await rowsOf<{ count: number }>(client, name, ...values))[0]?.count ?? 0;

/** The server that the protected database is on, reached as the role that undoes unless `setting` names another. */
export class Server {
  readonly backend: Backend;

  constructor(
    readonly url: string,
    setting = "BELAY_ADMIN_URL",
  ) {
    this.backend = parseBackendUrl(url, setting);
  }

  async inside<Result>(database: string, work: (client: pg.Client) => Promise<Result>, label = "belay") {
    const client = await connectClient({ ...this.backend, database }, label);
    try {
      await client.query(queryText("prepare-connection"));
      return await work(client);
    } finally {
      await disconnectClient(client);
    }
  }

  /** For work on other databases. Others can tell by `label` that it is still under way. */
  outside<Result>(work: (client: pg.Client) => Promise<Result>, label?: string): Promise<Result> {
    return this.inside(this.backend.database, work, label);
  }
}
