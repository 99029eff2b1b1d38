import { useState } from "preact/hooks";
import type { ApprovalState } from "../../../../authority/approval-state.ts";
import { decisionText } from "../../../../recovery/decision-words.ts";
import { Decide, Sign } from "./sign.tsx";
import { Command, timeText, toneOf } from "./words.tsx";

const LIFETIMES = { 5: "5 minutes", 60: "an hour", 1440: "a day" };

export const Decision = ({ decision }: { decision: ApprovalState }) => (
  <p class={`notice ${toneOf(decision.state)}`} role="status">
    {decisionText(decision, timeText)}
  </p>
);

/** For a page that shows all that the digest covers. */
export function ApproveOrDeny({ approval, digest }: { approval: ApprovalState; digest: string }) {
  const { id, status, state, commandLineOnly } = approval;
  const [minutes, setMinutes] = useState(5);
  if (status !== "pending") return null;
  const lacksSignature = state !== "approved";
  const takesPasskey = lacksSignature && !commandLineOnly;
  return (
    <>
      {lacksSignature && commandLineOnly && (
        <>
          <p>A rule demands the command-line key, so no passkey can approve it:</p>
          <Command words={`approve ${id}`} />
        </>
      )}
      <Decide commands={[...(takesPasskey ? [`approve ${id}`] : []), `deny ${id}`]}>
        {takesPasskey && (
          <Sign act="approve" request={{ id, digest, minutes }} look="primary">
            Approve
          </Sign>
        )}
        <Sign act="deny" request={{ id }}>
          Deny
        </Sign>
        {takesPasskey && (
          <label>
            Good for{" "}
            <select value={minutes} onChange={({ currentTarget }) => setMinutes(Number(currentTarget.value))}>
              {Object.entries(LIFETIMES).map(([value, label]) => (
                <option key={value} value={value}>
                  {label}
                </option>
              ))}
            </select>
          </label>
        )}
      </Decide>
    </>
  );
}
