import pg from "pg";
import { counted } from "../../base/text.ts";
import type {
  IdleTransaction,
  PreparedTransaction,
  Waiter,
} from "../../capture/postgres/sessions/open-transactions.ts";
import type { Diagnosis } from "../../capture/postgres/install/diagnosis.ts";

const MOST_WAITERS_NAMED = 3;

function age(seconds: number): string {
  return seconds < 120 ? counted(Math.round(seconds), "second") : counted(Math.round(seconds / 60), "minute");
}

function waiting(waiters: Waiter[]): string {
  if (waiters.length === 0) return "No one waits for it.";
  const named = waiters
    .slice(0, MOST_WAITERS_NAMED)
    .map(({ pid, user, application }) => `pid ${pid} (${[user, application].filter(Boolean).join(", ")})`);
  const more = waiters.length - named.length;
  return `It blocks ${named.join(", ")}${more > 0 ? ` and ${more} more` : ""}.`;
}

export const diagnoseIdle = ({ run, pid, ageSeconds, waiters }: IdleTransaction): Diagnosis => ({
  check: "transaction",
  ok: waiters.length === 0,
  message: `Run ${run} has an idle transaction, open for ${age(ageSeconds)} (pid ${pid}). ${waiting(waiters)}`,
  ...(waiters.length > 0 && { mend: `belay run stop ${run}` }),
});

export const diagnosePrepared = ({ gid, ageSeconds, waiters }: PreparedTransaction): Diagnosis => ({
  check: "transaction",
  ok: false,
  message: `An agent prepared a transaction ${age(ageSeconds)} ago, and has not finished it. ${waiting(waiters)}`,
  mend: `as the agents' role, ROLLBACK PREPARED ${pg.escapeLiteral(gid)}`,
});
