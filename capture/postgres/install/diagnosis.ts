export interface Diagnosis {
  check: string;
  ok: boolean;
  message: string;
  /** The SQL or command that puts it right. */
  mend?: string;
}

const MOST_NAMED = 8;

export const list = (names: string[]): string =>
  names.slice(0, MOST_NAMED).join(", ") + (names.length > MOST_NAMED ? ` and ${names.length - MOST_NAMED} more` : "");

export const verdictOn = (check: string, fine: string, fault: false | [message: string, mend: string]): Diagnosis =>
  fault ? { check, ok: false, message: fault[0], mend: fault[1] } : { check, ok: true, message: fine };

/** SQL that Belay's login may not run says who may, in a comment, so that it can be passed on as it is. */
export const runBy = (who: string | false, sql: string): string =>
  who ? `/* Ask ${who.replaceAll("*", " * ")} to run: */ ${sql}` : sql;

export const ADMINISTRATOR = "a superuser or the host's administrator";

export const sentenceOf = ({ message, mend }: Diagnosis): string =>
  mend ? `${message}. To mend it: ${mend}` : message;
