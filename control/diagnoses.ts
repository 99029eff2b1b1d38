import { messageOf } from "../base/errors.ts";
import type { Mode } from "../base/gate-settings.ts";
import type { Settings } from "../base/settings.ts";
import { counted } from "../base/text.ts";
import type { ProtectedDatabase } from "../capture/postgres/database.ts";
import type { Diagnosis } from "../capture/postgres/install/diagnosis.ts";
import { loadPolicy, type Policy } from "../policy/policy.ts";

export const MODE_MEANINGS: Record<Mode, string> = {
  advise: "the gate scores and warns, and only the policy refuses",
  block: "the gate refuses what scores at or below the floor",
  guarantee: "a write commits only after its undo has been run and checked",
  off: "neither the gate nor the policy applies, but changes are still captured",
};

export function diagnoseMode({ gate: { mode } }: Settings): Diagnosis {
  const diagnosis = { check: "mode", ok: mode !== "off", message: `${mode}: ${MODE_MEANINGS[mode]}.` };
  return diagnosis.ok ? diagnosis : { ...diagnosis, mend: "belay protect --guarantee" };
}

/** With the policy, if it can be read. */
export function diagnosePolicy(settings: Settings): { diagnosis: Diagnosis; policy?: Policy } {
  try {
    const policy = loadPolicy(settings);
    const message = `${counted(policy.rules.length, "rule")}; the built-ins are ${settings.guardDefaults ? "on" : "off"}.`;
    return { diagnosis: { check: "policy", ok: true, message }, policy };
  } catch (error) {
    return { diagnosis: { check: "policy", ok: false, message: messageOf(error) } };
  }
}

export const diagnoseHome = ({ home }: Settings): Diagnosis => ({
  check: "home",
  ok: true,
  message: `${home} holds the backend's password. Against an agent with this OS account, Belay prevents accidents only.`,
});

/** With several databases, each finding says which one it is about. One that cannot be examined is a finding too. */
export async function diagnoseEach(
  databases: ProtectedDatabase[],
  examine: (database: ProtectedDatabase) => Promise<Diagnosis[]>,
): Promise<Diagnosis[]> {
  const found = databases.map(async (database) => {
    const findings = await examine(database).catch((error: unknown) => [
      { check: "database", ok: false, message: messageOf(error) },
    ]);
    const { name } = database;
    return databases.length > 1
      ? findings.map((one) => ({ ...one, database: name, message: `In ${name}: ${one.message}` }))
      : findings;
  });
  return (await Promise.all(found)).flat();
}
