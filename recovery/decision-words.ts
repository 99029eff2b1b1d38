// A decision in the words of the terminal and the console.
import type { ApprovalState } from "../authority/approval-state.ts";

export function decisionText(decision: ApprovalState, time: (at: string) => string): string {
  const { state, by, at, deadline, signed, needed, manifest } = decision;
  const whoAndWhen = `${by.length > 0 ? ` by ${by.join(" and ")}` : ""}${at ? ` at ${time(at)}` : ""}`;
  const end = deadline ? time(deadline) : "its signature expires";
  const lacking = needed > 1 ? `${needed - signed} of ${needed} signatures` : "a signature";
  return {
    held: by.length > 0 ? `Signed${whoAndWhen}, until ${end}. It waits for ${lacking}.` : `It waits for ${lacking}.`,
    approved: `Approved${whoAndWhen}. ${manifest ? "It can be committed" : "The agent can send it again"} until ${end}.`,
    expired: `Signed${whoAndWhen}, and not used before that expired at ${end}. It can be signed again.`,
    used: `Approved${whoAndWhen}, and used.`,
    denied: `Denied${whoAndWhen}.`,
    void: "It can no longer be signed: what it showed has changed, or was erased.",
  }[state];
}
