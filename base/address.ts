import { isIP } from "node:net";

/** `isIP` tries IPv4 first, and so spares most commands the milliseconds that the pattern for IPv6 takes to compile. */
export const hostAndPort = (host: string, port: number): string => `${isIP(host) === 6 ? `[${host}]` : host}:${port}`;
