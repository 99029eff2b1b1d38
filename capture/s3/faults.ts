import { S3ServiceException } from "@aws-sdk/client-s3";
import { messageOf } from "../../base/errors.ts";
import { Mismatch } from "../journal/driver.ts";

export const statusOf = (error: unknown): number | undefined =>
  error instanceof S3ServiceException ? error.$metadata.httpStatusCode : undefined;

export const codeOf = (error: unknown): string => (error instanceof Error ? error.name : "");

/** For `catch`: answers with these statuses mean `value`. */
export const onStatus =
  <T>(statuses: readonly number[], value: T) =>
  (error: unknown): T => {
    if (statuses.includes(statusOf(error) ?? 0)) return value;
    throw error;
  };

export { Mismatch };

/** Whether trying again would meet the same answer. 412 means that the object has just been replaced. */
export function isLasting(error: unknown): boolean {
  const status = statusOf(error) ?? 0;
  return (
    error instanceof Mismatch ||
    status === 501 ||
    (status >= 400 && status < 500 && ![408, 409, 412, 429].includes(status))
  );
}

/** The answer to a HEAD has no body, and so no message. */
export function faultOf(error: unknown): string {
  const status = statusOf(error);
  if (status === undefined) return messageOf(error);
  return `the store answered ${status}${codeOf(error).startsWith("Unknown") ? "" : ` ${codeOf(error)}`}`;
}
