import { S3Error } from "./exchange.ts";

/** A request's first lines, read in the one way that everything after this relies on. */
export interface Head {
  method: string;
  /** As it was sent. */
  path: string;
  query: Map<string, string>;
  /** By lower-case name. As everywhere in Node, a value holds one character for each byte. */
  headers: Map<string, string>;
}

const percent = (character: string) => `%${character.charCodeAt(0).toString(16).toUpperCase()}`;

export const encodeComponent = (text: string): string => encodeURIComponent(text).replace(/[!'()*]/g, percent);

export const encodePath = (path: string): string => encodeComponent(path).replaceAll("%2F", "/");

export function decodeComponent(text: string): string {
  try {
    return decodeURIComponent(text.replace(/[\x80-\xff]/g, percent));
  } catch {
    throw new S3Error(400, "InvalidURI", "belay: a name in the request is not percent-encoded UTF-8");
  }
}

export const invalid = (message: string): S3Error => new S3Error(400, "InvalidArgument", `belay: ${message}`);

/** Text from a URL or a form, as the header of that name would carry it. */
export function asHeaderValue(name: string, text: string): string {
  const value = Buffer.from(text).toString("latin1");
  if (/^[\w!#$%&'*+.^`|~-]+$/.test(name) && !/[^\t -~\x80-\xff]/.test(value)) return value;
  throw invalid(`"${name}" holds a character that no header can`);
}

/** Stores differ on which of two values counts, and on whether case matters. */
export function parseQuery(text: string): Map<string, string> {
  const query = new Map<string, string>();
  const seen = new Set<string>();
  for (const pair of text.replaceAll("+", " ").split("&")) {
    if (!pair) continue;
    const [encoded = "", ...value] = pair.split("=");
    const name = decodeComponent(encoded);
    if (seen.has(name.toLowerCase())) throw invalid(`the query parameter "${name}" is given twice`);
    seen.add(name.toLowerCase());
    query.set(name, decodeComponent(value.join("=")));
  }
  return query;
}

const SINGLE = /^(x-amz-.*|content-.*|host|authorization|date|expires|range|if-(range|(un)?modified-since))$/;
const LISTS = /^(x-amz-(meta-.*|grant-.*|(optional-)?object-attributes)|content-(encoding|language))$/;

function foldHeaders(rawHeaders: readonly string[]): Map<string, string> {
  const headers = new Map<string, string>();
  for (let at = 0; at < rawHeaders.length; at += 2) {
    const [name, value] = [(rawHeaders[at] ?? "").toLowerCase(), rawHeaders[at + 1] ?? ""];
    const earlier = headers.get(name);
    if (earlier !== undefined && SINGLE.test(name) && !LISTS.test(name))
      throw invalid(`the header ${name} is given twice`);
    headers.set(name, earlier === undefined ? value : `${earlier},${value}`);
  }
  return headers;
}

export function parseHead(method: string, target: string, rawHeaders: readonly string[]): Head {
  if (!target.startsWith("/"))
    throw new S3Error(400, "InvalidURI", "belay: this is an S3 endpoint, not an HTTP proxy; send a path, not a URL");
  const [path = "", ...query] = target.split("?");
  return { method, path, query: parseQuery(query.join("?")), headers: foldHeaders(rawHeaders) };
}
