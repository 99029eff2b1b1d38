type Values = Record<string, string | null>;

/** What the approver is shown besides the action's record. */
export interface Preview {
  /** Where it was sent, unless that is the protected database. */
  database?: string;
  /** Set where the signature executes nothing, and resumes a run after this action's recovery. */
  resumes?: string;
  /** Where one transaction is held at several points: the terms of each, which the approval's digest is made of. */
  parts?: string[];
  statements: {
    text: string;
    parameters: (string | null)[];
    /** The prepared statements and cursors that it names. */
    runs?: string[];
    rolledBack?: boolean;
  }[];
  rows: { table: string; key: Values | null; from: Values | null; to: Values | null }[];
}
