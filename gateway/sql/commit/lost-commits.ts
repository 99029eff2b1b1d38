import type { ProtectedDatabase } from "../../../capture/postgres/database.ts";
import { actionId } from "../../../capture/postgres/images/changes.ts";
import type { CommitKeys, ServerIdentity } from "../../../ledger/recovery/machines.ts";
import type { ActionRecord } from "../../../ledger/actions/records.ts";
import { hasUnknownOutcome } from "../../path/unknown-outcomes.ts";
import type { Gatekeeper } from "../../path/gatekeeper.ts";
import { Halt } from "../session/halt.ts";
import { type BackendConnection, BackendClosed } from "../session/backend-connection.ts";
import type { Transaction } from "./transaction.ts";
import type { Outcome } from "../wire/replies.ts";
import type { Report } from "../wire/report.ts";

interface Parts {
  connection: BackendConnection;
  gatekeeper: Gatekeeper;
  database: Pick<ProtectedDatabase, "names">;
  server?: ServerIdentity;
  report: (report: Report) => Buffer;
}

interface Commit {
  commitKeys: CommitKeys;
  record: ActionRecord;
  transcript: Transaction["transcript"];
  recorded?: Promise<void>;
}

/** A later reset is more likely the end of an idle connection than a sign that the answer went unread. */
const UNREAD_MS = 30_000;

/** Postgres can crash and give an id out again within one second. This record would then pass for the lost one's. */
const SAME_ID: Report = {
  severity: "ERROR",
  code: "40001",
  message: "belay: the transaction was rolled back: it has the id of one that was lost in a crash",
  hint: "Send it again.",
};

/** Commits whose answer never reached the agent. One that is heard costs nothing here. */
export class LostCommits {
  #inFlight: Commit | undefined;
  /** The last commit, and how much the client had sent by then. Whatever it sends next shows that it is still there. */
  #answered: { commit: Commit; at: number; bytesRead: number } | undefined;

  constructor(private readonly parts: Parts) {
    parts.connection.client
      ?.on("end", () => this.#noteLeaving(false))
      .on("close", (failed) => this.#noteLeaving(failed));
  }

  /** What to tell the client if the connection ends now. */
  get unknownOutcome(): string {
    if (!this.#inFlight) return "";
    const id = this.#idOf(this.#inFlight.commitKeys);
    return `, during the commit of action ${id}, so its outcome is unknown. Connect again and send exactly the same: Belay lets it through only if it was not applied`;
  }

  async watch({ commitKeys, transcript }: Transaction, record: ActionRecord | undefined, send: () => Promise<Outcome>) {
    if (!record || !commitKeys) return send();
    const { client } = this.parts.connection;
    const commit = (this.#inFlight = { commitKeys, record, transcript });
    try {
      const sent = send();
      if (client?.readable === false) void this.#recordLoss(commit);
      const outcome = await sent;
      if (outcome === "done") this.#answered = { commit, at: performance.now(), bytesRead: client?.bytesRead ?? 0 };
      return outcome;
    } catch (error) {
      if (error instanceof BackendClosed) await this.#recordLoss(commit);
      throw error;
    } finally {
      this.#inFlight = undefined;
    }
  }

  async haltIfIdIsTaken({ commitKeys }: Transaction): Promise<void> {
    const { gatekeeper, report } = this.parts;
    if (commitKeys && (await hasUnknownOutcome(gatekeeper.parts.ledger, this.#idOf(commitKeys))))
      throw new Halt(report(SAME_ID));
  }

  #idOf({ tx }: CommitKeys): string {
    return this.parts.database.names.outerId(actionId(tx));
  }

  /** At once, since the retry may come before a slow commit ends. A socket closed with bytes unread is reset. */
  #noteLeaving(wasReset: boolean): void {
    const { client } = this.parts.connection;
    // Once either side has closed in good order, a reset is the answer to the gateway's last words.
    const last = client?.writableEnded ? undefined : this.#answered;
    this.#answered = undefined;
    const isUnread =
      wasReset && last && last.bytesRead === client?.bytesRead && performance.now() - last.at < UNREAD_MS;
    const commit = this.#inFlight ?? (isUnread ? last.commit : undefined);
    if (commit) void this.#recordLoss(commit);
  }

  #recordLoss(commit: Commit): Promise<void> {
    const { commitKeys, record, transcript } = commit;
    const { gatekeeper, server } = this.parts;
    const [id, keys] = [this.#idOf(commitKeys), { commit: { server, ...commitKeys } }];
    return (commit.recorded ??= gatekeeper.recordUnknownOutcome(id, record, transcript.digest, keys));
  }
}
