import type { Statement } from "../classify/parse.ts";
import { firstColumn } from "../wire/messages.ts";

const OUR_TRIGGER = /^Trigger belay_(capture|truncate)( on .+)?: (time=\S+ )?calls=\d+$/;

/** EXPLAIN ANALYZE lists the triggers that fired, and the client is not to see ours. */
export const mayListTriggers = ({ text }: Statement): boolean => /\bexplain\b/i.test(text);

export const listsOurTrigger = (reply: Buffer, type: string): boolean =>
  type === "D" && reply.length < 300 && OUR_TRIGGER.test(firstColumn(reply).toString("latin1"));
