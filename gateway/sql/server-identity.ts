import { sqlFiles } from "../../base/sql-file.ts";
import { queryText } from "../../capture/postgres/query.ts";
import type { ServerIdentity } from "../../ledger/machines.ts";
import type { Link } from "./link.ts";
import { firstColumn, query } from "./wire/messages.ts";

const callText = sqlFiles(new URL("calls/", import.meta.url));

/** Asks a new connection which server it has reached. Some hosts do not say, and then `learn` is not called. */
export function identifyServer(link: Link, learn: (server: ServerIdentity) => void): void {
  link.send(query(Buffer.from(callText("own-settings") + queryText("server-identity"))), {
    seesRows: true,
    route(frame, type) {
      if (type === "D") learn(JSON.parse(String(firstColumn(frame))));
      return undefined;
    },
  });
  link.flush();
}
