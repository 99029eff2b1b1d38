import { isIP } from "node:net";
import { UsageError } from "./errors.ts";
import type { Variable } from "./variables.ts";

/** BELAY_PUBLIC_URL, with or without its scheme and the console's own path, as the address of the console's page. */
export function consoleUrlFrom(variable: Variable | undefined): string | undefined {
  if (!variable) return undefined;
  const { value, label } = variable;
  const text = value.includes("://") ? value : `${/^localhost\b/i.test(value) ? "http" : "https"}://${value}`;
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (!url || !/^https?:$/.test(url.protocol) || url.username || url.search)
    throw new UsageError(`${label} must be the address of the console, such as https://belay.example.com.`);
  return `${url.origin}${url.pathname.replace(/(\/console)?\/*$/, "")}/console/`;
}

export const localConsoleUrl = (hasTls: boolean, port: number | undefined): string =>
  `${hasTls ? "https" : "http"}://localhost:${port}/console/`;

/** Browsers offer passkeys only to a name, and without TLS only to localhost. */
export const allowsPasskeys = ({ protocol, hostname }: URL): boolean =>
  !isIP(hostname.replaceAll(/[[\]]/g, "")) && (protocol === "https:" || /(^|\.)localhost$/.test(hostname));

/** A page of the console. It holds no pass, so it opens nothing by itself. */
export const consoleLink = (consoleUrl: string, place: Record<string, string>): string =>
  `${consoleUrl}#${new URLSearchParams(place).toString()}`;
