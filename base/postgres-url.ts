import { UsageError } from "./errors.ts";

// Not `new URL`: libpq allows an empty host after a user, "#" and "?" in a password, and reads "+" as a plus.
const SHAPE = /^(?:jdbc:)?postgres(?:ql)?(?:\+\w+)?:\/\/(?:([^@/]*)@)?([^/?]*)(?:\/([^?]*))?(?:\?(.*))?$/s;
const HOST_AND_PORT = /^(?:\[([^\]]+)\]|([^:[\]]*))(?::(.*))?$/s;

/** What Prisma, node-postgres and hosts' dashboards add to a URL for their own use. */
const OF_OTHER_CLIENTS = new Set(
  `connection_limit pool_timeout socket_timeout statement_cache_size max_connection_lifetime
   max_idle_connection_lifetime pgbouncer supa uselibpqcompat`.split(/\s+/),
);

const COMMAND_MARK = "#password_command=";

/** A login's password command travels at the end of its URL, so that it reaches all that the URL does, the home too. */
export const withPasswordCommand = (bare: string, command: string | undefined): string =>
  command === undefined ? bare : bare + COMMAND_MARK + encodeURIComponent(command);

export function splitPasswordCommand(url: string): { bare: string; command?: string } {
  const [bare, command] = splitAtFirst(url, COMMAND_MARK);
  return { bare, command: command && decode(command) };
}

function decode(text: string): string {
  if (text.includes("%00")) throw new UsageError("it contains %00, which Postgres cannot be sent");
  try {
    return decodeURIComponent(text);
  } catch {
    throw new UsageError('its percent-encoding is broken; write a literal "%" as %25');
  }
}

function splitAtFirst(text: string, separator: string): [string, string | undefined] {
  const at = text.indexOf(separator);
  return at < 0 ? [text, undefined] : [text.slice(0, at), text.slice(at + separator.length)];
}

/**
 * A URL as libpq's keywords, without the empty ones. The query overrides the rest.
 * No message quotes the URL, since a badly escaped password can spill into any part of it.
 */
export function urlKeywords(url: string, known: ReadonlySet<string>): Map<string, string> {
  const parts = SHAPE.exec(splitPasswordCommand(url).bare.trim());
  if (!parts) throw new UsageError("it must look like postgresql://user:password@host:5432/database");
  const [, login = "", address = "", dbname = "", query = ""] = parts;
  if (`${address}${dbname}`.includes("@")) {
    throw new UsageError('it has a stray "@"; in a user name or password, write "@" as %40 and "/" as %2F');
  }
  if (address.includes(",")) throw new UsageError("it names several hosts, and Belay protects one server");
  const hostAndPort = HOST_AND_PORT.exec(address);
  if (!hostAndPort) throw new UsageError("its host is malformed; write an IPv6 address as [::1]");
  const [, bracketed, named, port] = hostAndPort;
  const [user, password] = splitAtFirst(login, ":");

  const encoded = new Map(Object.entries({ user, password, host: bracketed ?? named, port, dbname }));
  const foreign = new Map<string, string>();
  for (const pair of query.split("&").filter(Boolean)) {
    const [rawName, value] = splitAtFirst(pair, "=");
    const name = decode(rawName);
    const label = /@|password=/.test(query) ? "one of its parameters" : `its parameter "${name}"`;
    if (value === undefined) throw new UsageError(`${label} has no "="`);
    if (["ssl", "sslaccept", "schema", "currentSchema"].includes(name) || OF_OTHER_CLIENTS.has(name))
      foreign.set(name, decode(value));
    else if (known.has(name)) encoded.set(name, value);
    else throw new UsageError(`${label} is not supported; the supported ones are ${[...known].join(", ")}`);
  }
  return inLibpqTerms(
    new Map([...encoded].flatMap(([name, value]) => (value ? [[name, decode(value)]] : []))),
    foreign,
  );
}

function inLibpqTerms(keywords: Map<string, string>, foreign: Map<string, string>): Map<string, string> {
  const [ssl, sslmode] = [foreign.get("ssl"), keywords.get("sslmode")];
  if (ssl !== undefined && ssl !== "true") throw new UsageError('its parameter "ssl" can only be true; use sslmode');
  if (sslmode === "no-verify" || (ssl && !sslmode?.startsWith("verify-"))) keywords.set("sslmode", "require");
  if (foreign.get("sslaccept") === "strict" && sslmode !== "disable") keywords.set("sslmode", "verify-full");
  const schema = foreign.get("schema");
  const searchPath = schema && schema !== "public" ? `"${schema.replaceAll('"', '""')}"` : foreign.get("currentSchema");
  if (searchPath)
    keywords.set(
      "options",
      `${keywords.get("options") ?? ""} -c search_path=${searchPath.replaceAll(/[\s\\]/g, "\\$&")}`.trim(),
    );
  return keywords;
}
