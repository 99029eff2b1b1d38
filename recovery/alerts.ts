import { type MonitorState, SEVERITY } from "../ledger/actions/records.ts";
import type { RunHealth } from "./monitor.ts";
import { notify, type NotifyParts } from "./notifications.ts";

export interface AlertChannels extends NotifyParts {
  onAlert?: (alert: { run: string; state: MonitorState }) => void;
}

/** Alerts once for each worsening. The last state is in the ledger, so a restart repeats nothing. */
export async function alertOnWorsening(results: RunHealth[], channels: AlertChannels): Promise<void> {
  const { ledger, log, onAlert } = channels;
  for (const { retired, ...health } of results) {
    const { run, state, reason } = health;
    const last = await ledger.monitorState(run);
    if (state === last || !(await ledger.setMonitorState(run, state))) continue;
    if (SEVERITY[state] < SEVERITY[last] || retired) continue;
    log.warn({ run, state }, `Run ${run} is ${state}: ${reason}`);
    onAlert?.({ run, state });
    // These two go on to quote Postgres's error or a statement, and either can hold a row's values.
    const told = reason.replace(/(?<=no longer fit it): .*|, in: .*/s, "");
    await notify(
      channels,
      { event: "monitor", text: `Run ${run} is ${state}: ${told}`, ...health, reason: told },
      { run },
    );
  }
}
