import { actionId } from "../../../capture/postgres/images/changes.ts";
import type { CommitKeys, ServerIdentity } from "../../../ledger/recovery/machines.ts";
import type { ActionRecord } from "../../../ledger/actions/records.ts";
import { isInDoubt } from "../../path/unknown-outcomes.ts";
import type { Gatekeeper } from "../../path/gatekeeper.ts";
import { type Admitted, recordOf } from "./admitted.ts";
import { Halt } from "../session/halt.ts";
import type { InternalQueries } from "../session/internal-queries.ts";
import { type BackendConnection, BackendClosed } from "../session/backend-connection.ts";
import type { Transaction } from "./transaction.ts";
import type { Outcome } from "../wire/replies.ts";
import type { Report } from "../wire/report.ts";

interface Parts {
  connection: BackendConnection;
  gatekeeper: Gatekeeper;
  internal: InternalQueries;
  server?: ServerIdentity;
  report(report: Report): Buffer;
}

interface Commit {
  signs: CommitKeys;
  record: ActionRecord;
  transcript: Transaction["transcript"];
  doubted?: Promise<void>;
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

/** Commits whose answer never reached the agent, and the retries of them. One that is heard costs nothing here. */
export class LostCommits {
  #inFlight: Commit | undefined;
  /** The last commit, and how much the client had sent by then. Whatever it sends next shows that it is still there. */
  #answered: { commit: Commit; at: number; bytesRead: number } | undefined;
  /** The transaction about to commit, if it repeats one that was lost. */
  #retry: Transaction["transcript"] | undefined;

  constructor(private readonly parts: Parts) {
    parts.connection.client
      ?.on("end", () => this.#noteLeaving(false))
      .on("close", (failed) => this.#noteLeaving(failed));
  }

  /** What to tell the client if the connection ends now. */
  get doubt(): string {
    if (!this.#inFlight) return "";
    const id = actionId(this.#inFlight.signs.tx);
    return `, during the commit of action ${id}, so its outcome is unknown. Connect again and send exactly the same: Belay lets it through only if it was not applied`;
  }

  async watch({ signs, transcript }: Transaction, record: ActionRecord | undefined, send: () => Promise<Outcome>) {
    if (!record || !signs) return send();
    const { gatekeeper, connection } = this.parts;
    const { client } = connection;
    const commit = (this.#inFlight = { signs, record, transcript });
    try {
      const sent = send();
      if (client?.readable === false) void this.#doubt(commit);
      const outcome = await sent;
      if (outcome === "done") this.#answered = { commit, at: performance.now(), bytesRead: client?.bytesRead ?? 0 };
      if (outcome === "done" && transcript === this.#retry) void gatekeeper.noteSuccess(transcript.digest);
      return outcome;
    } catch (error) {
      if (error instanceof BackendClosed) await this.#doubt(commit);
      throw error;
    } finally {
      this.#inFlight = undefined;
    }
  }

  /** Before a write, which might otherwise fail on the first attempt's rows, or find none left. */
  async stopStatement({ transcript }: Transaction, admitted: Admitted): Promise<void> {
    const { gatekeeper, connection, internal } = this.parts;
    const request = () => transcript.followedBy(admitted.sent, admitted.classification.code).digest;
    const earlier = await gatekeeper.earlierAttempt(request);
    if (!earlier || earlier.retry === "free") return;
    await connection.settle();
    if (connection.replies.skipping) throw new Halt();
    const refusal = await gatekeeper.holdBack(earlier, recordOf(admitted), "the statement did not run");
    if (!refusal) return;
    await internal.provokeError();
    throw new Halt(this.parts.report({ severity: "ERROR", code: "42501", ...refusal }));
  }

  /** The data of a COPY, and a rollback to a savepoint, are known only now. */
  async stopCommit({ signs, transcript }: Transaction, record: ActionRecord): Promise<void> {
    const { gatekeeper } = this.parts;
    if (signs && (await isInDoubt(gatekeeper.parts.ledger, actionId(signs.tx))))
      throw new Halt(this.parts.report(SAME_ID));
    const earlier = await gatekeeper.earlierAttempt(() => transcript.digest);
    this.#retry = earlier && transcript;
    const refusal = earlier && (await gatekeeper.holdBack(earlier, record, "the transaction was rolled back"));
    if (refusal) throw new Halt(this.parts.report({ severity: "ERROR", code: "42501", ...refusal }));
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
    if (commit) void this.#doubt(commit);
  }

  #doubt(commit: Commit): Promise<void> {
    const { signs, record, transcript } = commit;
    const { gatekeeper } = this.parts;
    const kept = { commit: { server: this.parts.server, ...signs } };
    return (commit.doubted ??= gatekeeper.doubt(actionId(signs.tx), record, transcript.digest, kept));
  }
}
