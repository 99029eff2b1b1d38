import type { Admitted } from "./admitted.ts";
import type { Statement } from "./classify/parse.ts";
import type { Outlook } from "./outlook.ts";

/** A statement whose verdict is known to be a plain yes. Only its literals may differ from those of `statement`. */
export type Familiar =
  { is: "read" } | { is: "begin" } | { is: "commit"; statement: Statement } | { is: "write"; classification: Outlook };

const READ: Familiar = { is: "read" };

/** `byShape` says that it will be recognised by its shape, and not by its very text. */
export function familiarAs({ statement, classification, decision }: Admitted, byShape: boolean): Familiar | undefined {
  const { kind, hazards, fleeting, unsettles, standalone, needsArming, capturesSchema, writesScratch } = classification;
  if (fleeting || decision.verdict !== "allow") return undefined;
  if (kind === "read") return READ;
  if (hazards.length > 0 || unsettles || standalone || needsArming || capturesSchema || writesScratch) return undefined;

  const { control, writesRows, literalBlind } = statement;
  if (control?.kind === "begin") return { is: "begin" };
  if (control?.kind === "commit" && !control.chain) return { is: "commit", statement };
  return kind === "write" && writesRows && (literalBlind || !byShape) ? { is: "write", classification } : undefined;
}
