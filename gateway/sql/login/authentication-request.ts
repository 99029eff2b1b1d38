import { int32, message } from "../wire/encode.ts";

/** The codes of the server's Authentication messages. */
export const Authentication = {
  ok: 0,
  cleartextPassword: 3,
  md5Password: 5,
  sasl: 10,
  saslContinue: 11,
  saslFinal: 12,
} as const;

export const authenticationRequest = (code: number, ...parts: Buffer[]): Buffer => message("R", int32(code), ...parts);
