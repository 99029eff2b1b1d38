const MARK = ":command-line";

/** A rule can demand the command-line key. The demand ends the digest, so it is signed, and no edit of the ledger removes it. */
export const demandingCommandLine = (digest: string, isDemanded: boolean): string => digest + (isDemanded ? MARK : "");

export const demandsCommandLine = (digest: string): boolean => digest.endsWith(MARK);
