import { createHmac } from "node:crypto";
import type { IncomingHttpHeaders } from "node:http";
import { isIP } from "node:net";
import { bearsToken } from "../../base/operator-token.ts";

export const PASS_HOURS = 12;

/**
 * Stands in for the operator's token in a link, which a browser's history keeps. It opens only the console, and only to
 * read. `keyId` is the passkey that signed in for it.
 */
export function consolePass(token: string, expiresAt = Date.now() + PASS_HOURS * 3600e3, keyId = "link"): string {
  const terms = `${expiresAt}.${keyId}`;
  return `${terms}.${createHmac("sha256", token).update(`belay console 2 ${terms}`).digest("base64url")}`;
}

/** Undefined for anyone but an operator. */
export function operatorOf(authorization: string | undefined, token: string): { keyId?: string } | undefined {
  const [, expiry, keyId] = / (\d{1,15})\.(\w+)\./.exec(authorization ?? "") ?? [];
  if (Number(expiry) > Date.now() && bearsToken(authorization, consolePass(token, Number(expiry), keyId)))
    return keyId === "link" ? {} : { keyId };
  return bearsToken(authorization, token) ? {} : undefined;
}

/** Whoever owns a name can point it at this machine, so only addresses and the operator's own names are served. */
export function isKnownHost(host: string | undefined, names: readonly string[]): boolean {
  const name =
    /^(?:\[([\da-f:.]+)\]|([\w.-]+))(?::\d+)?$/i
      .exec(host ?? "")
      ?.slice(1)
      .join("")
      .toLowerCase() ?? "";
  return name !== "" && (isIP(name) !== 0 || name === "localhost" || names.some((own) => own.toLowerCase() === name));
}

/** The scheme is not compared, since a proxy in front may have ended TLS. It may have changed the host too. */
export function isFromElsewhere(headers: IncomingHttpHeaders, publicOrigin: string): boolean {
  const { host, origin, "sec-fetch-site": site = "none" } = headers;
  const isOwnOrigin = origin === undefined || origin === publicOrigin || origin.replace(/^https?:\/\//, "") === host;
  return !isOwnOrigin || (site !== "none" && site !== "same-origin");
}
