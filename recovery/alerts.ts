import type { Logger } from "../base/log.ts";
import { notify } from "../base/notify.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { type MonitorState, SEVERITY } from "../ledger/actions/records.ts";
import type { RunHealth } from "./monitor.ts";

export interface AlertChannels {
  ledger: Ledger;
  log: Logger;
  notifyUrl?: string;
  onAlert?: (alert: { run: string; state: MonitorState }) => void;
}

/** Alerts once for each worsening. The last state is in the ledger, so a restart repeats nothing. */
export async function alertOnWorsening(
  results: RunHealth[],
  { ledger, log, notifyUrl, onAlert }: AlertChannels,
): Promise<void> {
  for (const { retired, ...health } of results) {
    const { run, state, reason } = health;
    const last = await ledger.monitorState(run);
    if (state === last || !(await ledger.setMonitorState(run, state))) continue;
    if (SEVERITY[state] < SEVERITY[last] || retired) continue;
    const text = `Run ${run} is ${state}: ${reason}`;
    log.warn({ run, state }, text);
    onAlert?.({ run, state });
    await notify(notifyUrl, { event: "monitor", text, ...health }, log);
  }
}
