import { lookup } from "node:dns/promises";
import { BlockList, isIP, isIPv6 } from "node:net";
import { networkInterfaces } from "node:os";
import { isSocketFolder, parseBackendUrl } from "../base/backend.ts";
import { loginUrls } from "../base/database-settings.ts";
import { Refused, UsageError } from "../base/errors.ts";
import type { Settings } from "../base/settings.ts";

export interface Address {
  host: string;
  port: number;
}

export interface HostRule {
  /** A name, an address, `*.example.com` or `*`. */
  host: string;
  ports: number[] | "any";
}

const WEB_PORTS = [80, 443];
const AMAZON_S3 = /(^|\.)s3([.-][\w.-]+)?\.(amazonaws\.com(\.cn)?|api\.aws)$/;

const familyOf = (address: string) => (isIPv6(address) ? "ipv6" : "ipv4");

/** It also knows an IPv4 address in its IPv6 spelling. */
function rangeTest(ranges: string[]): (address: string) => boolean {
  const list = new BlockList();
  for (const [address = "", bits] of ranges.map((range) => range.split("/")))
    list.addSubnet(address, Number(bits ?? (isIPv6(address) ? 128 : 32)), familyOf(address));
  return (address) => isIP(address) !== 0 && list.check(address, familyOf(address));
}

const isLoopbackAddress = rangeTest(["127.0.0.0/8", "0.0.0.0/8", "::1", "::"]);
const isLinkLocal = rangeTest(["169.254.0.0/16", "fe80::/10", "fd00:ec2::/32"]);
export const isLoopback = (host: string): boolean => host === "localhost" || isLoopbackAddress(host);

function isThisMachine(address: string): boolean {
  const own = Object.values(networkInterfaces()).flatMap((entries = []) => entries.map((entry) => entry.address));
  return isLoopbackAddress(address) || rangeTest(own)(address);
}

/** One spelling for each host: lower case, no brackets, no final dot, and 0x7f.1 as 127.0.0.1. */
const plainHost = (host: string): string =>
  (URL.parse(`http://${isIPv6(host) ? `[${host}]` : host}`)?.hostname ?? "").replace(/^\[|\]$|\.$/g, "");

export function parseHostRule(text: string): HostRule {
  const [, wildcard = "", name = "", port] =
    /^(\*\.|\*(?=:|$))?(\[[\da-f:.]+\]|[^\s/:*@?#[\]\\]*)(?::(\d+|\*))?$/i.exec(text) ?? [];
  const host = wildcard + plainHost(name);
  if ((wildcard !== "*" && host === wildcard) || Number(port) < 1 || Number(port) > 65_535)
    throw new UsageError(`"${text}" is not a host to allow. Write example.com, *.example.com or example.com:8443.`);
  return { host, ports: port === "*" ? "any" : port ? [Number(port)] : WEB_PORTS };
}

const covers = (rule: HostRule, { host, port }: Address) =>
  (rule.ports === "any" || rule.ports.includes(port)) &&
  (rule.host.startsWith("*") ? host.endsWith(rule.host.slice(1)) : host === rule.host);

const addressesOf = async (host: string) => (await lookup(host, { all: true })).map(({ address }) => address);

type Backends = Pick<Settings, "backendUrl" | "adminUrl" | "databases" | "ledgerUrl" | "s3">;

function guardedBy({ s3, ...logins }: Backends): Address[] {
  const databases = loginUrls(logins).map((url) => parseBackendUrl(url, "The backend URL"));
  const store = s3?.endpoint ? new URL(s3.endpoint) : undefined;
  return [
    // A server on a Unix socket usually listens on the same port of this machine too.
    ...databases.map(({ host, port }) => ({ host: isSocketFolder(host) ? "127.0.0.1" : plainHost(host), port })),
    ...(store
      ? [{ host: plainHost(store.hostname), port: Number(store.port || (store.protocol === "https:" ? 443 : 80)) }]
      : []),
  ];
}

/** Where a sandboxed run may connect. */
export class Destinations {
  readonly #guarded: Address[];
  readonly #isOnAmazon: boolean;

  constructor(
    private readonly rules: readonly HostRule[],
    backends: Backends,
  ) {
    const { s3 } = backends;
    this.#guarded = guardedBy(backends);
    this.#isOnAmazon = s3 !== undefined && (!s3.endpoint || AMAZON_S3.test(new URL(s3.endpoint).hostname));
  }

  /** The addresses to connect to. The name must not be looked up again, since its answer could change. */
  async vet({ host: given, port }: Address): Promise<string[]> {
    const host = plainHost(given);
    const rules = this.rules.filter((rule) => host && covers(rule, { host, port }));
    if (rules.length === 0) throw new Refused(`${host}:${port} is not among the hosts that the sandbox may reach`);
    const backend = new Refused(`${host}:${port} is a protected backend, which is reached only through the gateway`);
    if (this.#isOnAmazon && AMAZON_S3.test(host)) throw backend;

    const addresses = await addressesOf(host);
    for (const guarded of this.#guarded) {
      const theirs = await addressesOf(guarded.host);
      // On another machine every port counts: a pooler beside the database leads to the same data.
      const leadsThere = theirs.some(isThisMachine)
        ? port === guarded.port && addresses.some(isThisMachine)
        : `.${host}`.endsWith(`.${guarded.host}`) || addresses.some(rangeTest(theirs));
      if (leadsThere) throw backend;
    }
    const isNamed = rules.some((rule) => rule.host === host);
    if (!isNamed && addresses.some((address) => isThisMachine(address) || isLinkLocal(address)))
      throw new Refused(`${host} is a local address, which no wildcard allows`);
    return addresses;
  }
}
