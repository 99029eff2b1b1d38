import { counted } from "../../base/text.ts";
import type { Diagnosis } from "../../capture/postgres/install/diagnosis.ts";
import type { KeptImages } from "../../ledger/actions/expiry.ts";
import { formatTime } from "../time.ts";

const UNITS = Object.entries({ day: 86_400e3, hour: 3600e3, minute: 60e3, second: 1e3 });

function period(ms: number): string {
  const [unit, size] = UNITS.find(([, length]) => ms % length === 0) ?? ["millisecond", 1];
  return counted(ms / size, unit);
}

const span = (from: string, to: string): string => (from === to ? `at ${from}` : `between ${from} and ${to}`);

export const retentionLine = (retentionMs: number): string =>
  `new images are kept for ${period(retentionMs)}; those already saved keep their own expiry`;

export function diagnoseRetention(retentionMs: number, kept: KeptImages | undefined): Diagnosis {
  const { actions = 0, undated = 0, first, last } = kept ?? {};
  const sentences = [
    `New images are kept for ${period(retentionMs)}.`,
    first &&
      last &&
      `Those of ${counted(actions - undated, "action")} expire ${span(formatTime(first), formatTime(last))}.`,
    undated > 0 && `Those of ${counted(undated, "action")} get their expiry when a gateway next starts.`,
  ];
  return { check: "retention", ok: true, message: sentences.filter(Boolean).join(" ") };
}
