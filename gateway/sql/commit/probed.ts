/** Running a statement in earnest once it has been probed. */
import { routineCall } from "../../../capture/postgres/schema/script.ts";
import { type Conduct, type Probed, trespassIn } from "../classify/probe.ts";
import { Halt } from "../session/halt.ts";
import type { InternalQueries } from "../session/internal-queries.ts";
import type { Outcome } from "../wire/replies.ts";
import type { Report } from "../wire/report.ts";

interface Parts {
  internal: InternalQueries;
  report: (report: Report) => Buffer;
}

/** What to rehearse in the statement's place, so that no `setval` outlasts the rollback. */
export const rehearsalOf = ({ sql, routines, pins }: Probed): string =>
  routineCall("run_with_stand_ins", { sql, routines, pins });

/** Pins the sequences that go back, and halts if the statement does what no run may, which its probe did not. */
export async function runProbed(
  { internal, report }: Parts,
  { pins, positions, observes, outcome: probeOutcome }: Probed,
  send: () => Promise<Outcome>,
): Promise<Outcome> {
  const start = await internal.call<object | null>("probe-task", { task: "pin", pins, positions, observes });
  const outcome = await send();
  if (outcome !== "done") return outcome;
  const { fallen, ...conduct } = await internal.call<Conduct & { fallen: string[] }>("probe-task", {
    task: "check",
    pins,
    positions,
    start,
  });
  const cause =
    trespassIn(conduct) ??
    (observes && probeOutcome === "failed"
      ? "its rehearsal had failed, so what it does could not be judged"
      : undefined) ??
    (fallen[0] && `it set sequence ${fallen[0]} back, which its rehearsal had not. That has been put forward again`);
  if (!cause) return outcome;
  await internal.provokeError();
  const message = `belay: blocked: the statement was rolled back, because ${cause}`;
  throw new Halt(
    report({ severity: "ERROR", code: "42501", message, hint: "Send it as plain SQL, with constant values." }),
  );
}
