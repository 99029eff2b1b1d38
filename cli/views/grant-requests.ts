import { grantWords } from "../../authority/grant-requests.ts";
import { printable } from "../../base/text.ts";
import type { GrantRequest } from "../../ledger/approvals/grant-requests.ts";
import { indent, paint } from "../output.ts";
import { formatTime } from "../time.ts";

export const requestLines = (requests: GrantRequest[], commandLine: (words: string) => string): string[] =>
  requests.flatMap((request) => [
    `${request.run} asked for ${paint("bold", printable(request.name))} at ${formatTime(request.at)}`,
    ...indent([
      `The agent says: ${printable(request.reason)}`,
      ...(request.scope.length === 0 ? ["It names no scope, so this would allow any."] : []),
      `To grant it: ${printable(commandLine(grantWords(request)))}`,
    ]),
  ]);
