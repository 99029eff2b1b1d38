import { basename } from "node:path/posix";
import { placesOf } from "../access.ts";
import type { Call, Family } from "../call.ts";
import { possibleOperands } from "../options.ts";
import { initialState } from "../state.ts";
import { BELOW, DOWNLOAD, hasMarks, isUnknown, shown } from "../text.ts";
import type { Reading } from "../types.ts";
import { isBelayAddress, LOOPBACK } from "./belay.ts";

export function addressOf(url: string): { host: string; port: string; path: string } {
  const [, host = "", port = "", path = ""] =
    /^(?:[\w+]+:\/\/)?(?:[^/?#]*@)?(\[[^\]]*\]|[^:/?#]*)(?::([^/?#]*))?(.*)$/s.exec(url) ?? [];
  return { host, port, path };
}

const deletes = (method: string, path: string) =>
  !/^(POST|PUT|PATCH)$/i.test(method) ||
  /(^|[^a-z])(delete|destroy|drop|truncate|purge|wipe|flush(all|db))(?![a-z])/i.test(shown(path));

/** A request changes its server unless its method is a read. One on loopback passes, unless it deletes. */
export function request(call: Call, url: string, method: string): void {
  const { host, port, path } = addressOf(url);
  const reads = /^(GET|HEAD|OPTIONS)$/i.test(method);
  if (isBelayAddress(call, host, port) || shown(url).includes("$BELAY_")) {
    if (!reads || !/^\/(healthz|readyz|metrics)$/.test(path))
      call.pause("belay", `${call.name} reaches Belay's tools from the shell`);
  } else if (reads) return;
  else if (LOOPBACK.test(host) && !deletes(method, path)) call.survey.addOpaque(call.name);
  else call.pause("remote", `${call.name} sends a ${method.toUpperCase()} request to ${host}, which may change it`);
}

const fileName = (url: string) =>
  isUnknown(url) ? BELOW : basename(shown(addressOf(url).path).replace(/[?#].*/s, "")) || "index.html";

const CURL_BODIES = "d F data data-raw data-binary data-urlencode data-ascii json form form-string";
const CURL_FILES = "D c dump-header cookie-jar trace trace-ascii stderr";

function curl(call: Call): void {
  const options = call.options(`${CURL_BODIES} ${CURL_FILES} X H o T u A e b m w x K r E C U y Y z request header output
    upload-file user user-agent referer cookie max-time connect-timeout write-out proxy config retry retry-delay url
    output-dir cacert cert key resolve range proto unix-socket max-redirs oauth2-bearer aws-sigv4 limit-rate`);
  const sends = options.has(CURL_BODIES) && !options.has("G get");
  const override = options
    .values("H header")
    .flatMap((header) => /^x-(?:http-)?method(?:-override)?: *(\w+)/i.exec(header)?.[1] ?? []);
  const method =
    override.find((name) => /^delete$/i.test(name)) ??
    options.value("X request") ??
    (options.has("T upload-file") ? "PUT" : sends ? "POST" : "GET");
  const urls = [...options.operands, ...options.values("url")];
  for (const url of urls) request(call, options.has("unix-socket") ? "a-local-service" : url, method);
  if (options.has("K config")) call.pause("unresolved", "curl takes its request from a file");
  call.read(
    ...options.values("T upload-file"),
    ...options.values(CURL_BODIES).flatMap((body) => /^(?:\w+=)?@([^;]+)/.exec(body)?.[1] ?? []),
  );
  call.change(
    "put",
    options.values(CURL_FILES).filter((path) => path !== "-"),
  );
  call.enter(options.value("output-dir"));
  if (options.has("J remote-header-name")) call.change("within", ["."]);
  const outputs = [
    ...options.values("o output"),
    ...(options.has("O remote-name remote-name-all") ? urls.map(fileName) : []),
  ];
  for (const path of outputs) if (path !== "-") call.write(path, DOWNLOAD);
  call.output = DOWNLOAD;
}

function wget(call: Call): void {
  const options = call.options(
    "O o a P i t T U e output-document output-file directory-prefix header method post-data post-file body-data user password tries timeout",
  );
  for (const url of options.operands)
    request(call, url, options.value("method") ?? (options.has("post-data post-file") ? "POST" : "GET"));
  call.change(
    "put",
    options.values("o a output-file").filter((path) => path !== "-"),
  );
  const folder = options.value("P directory-prefix") ?? ".";
  const named = options.value("O output-document");
  const outputs =
    named === undefined
      ? (options.operands.length > 0 ? options.operands.map(fileName) : [BELOW]).map((name) => `${folder}/${name}`)
      : [named];
  // It numbers a download whose name is taken.
  const isTaken = (word: string) => placesOf(call, word).some((path) => call.survey.disk.stat(path));
  if (named === undefined && !options.has("spider") && outputs.some(isTaken)) call.survey.addTouch();
  if (!options.has("spider")) for (const path of outputs) if (path !== "-") call.write(path, DOWNLOAD);
  call.output = DOWNLOAD;
}

function httpie(call: Call): void {
  const options = call.options("a o A auth output session");
  const method = /^(GET|HEAD|OPTIONS|POST|PUT|PATCH|DELETE)$/i.test(options.operands[0] ?? "")
    ? options.operands.shift()
    : undefined;
  const [url = "", ...items] = options.operands;
  const sends = call.input !== undefined || items.some((item) => /^[^:=]+(:=|=(?!=)|@)/.test(item));
  request(call, url.replace(/^:/, "localhost:"), method ?? (sends ? "POST" : "GET"));
  for (const path of options.values("o output")) call.write(path, DOWNLOAD);
  call.output = DOWNLOAD;
}

/** What a command would do on another machine, where `root` stands for the folder that it starts in. */
export function readElsewhere(call: Call, words: string[], root = "/its-working-folder"): Reading {
  const follower = call.follower.elsewhere(root);
  follower.command(words, initialState(root, { HOME: "/its-home" }), { input: call.input, output: [] });
  return follower.survey.reading();
}

/** Only a command that plainly reads may run on a machine of which Belay keeps no images. */
export function runRemotely(call: Call, where: string, words: string[]): void {
  const { readOnly, pauses } = readElsewhere(call, words);
  const cause = pauses[0] ? `: ${pauses[0].reason.replace(", which is outside the working directory", "")}` : "";
  if (!readOnly) call.pause("remote", `${call.name} runs a command that may change ${where}${cause}`);
  call.output = DOWNLOAD;
}

const isRemotePath = (word: string) => /^[^/]+:/.test(word);

/** Where a copy lands. What is copied into a folder keeps its name, unless the source stands for all that it holds. */
export function arrival(call: Call, source: string, target: string, isFolder = false): string {
  if (!isFolder && !target.endsWith("/") && !placesOf(call, target).some((path) => call.survey.disk.isFolder(path)))
    return target;
  const name = /[^/:]*$/.exec(source)?.[0] ?? "";
  const keepsPath = call.args.some((arg) => /^(-[a-zA-Z]*R[a-zA-Z]*|--relative|--files-from.*)$/.test(arg));
  return `${target}/${keepsPath || /^\.*$|[*?]/.test(name) || hasMarks(name) ? BELOW : name}`;
}

const TRANSFER_FLAGS =
  "a v z r p q h u c n t l P C archive verbose compress recursive progress delete partial update checksum";

function transfer(call: Call): void {
  const valued =
    call.name === "scp"
      ? "P i o F J l c S"
      : "e f T B rsh exclude include filter exclude-from include-from files-from port chmod chown link-dest backup-dir log-file bwlimit timeout max-size min-size rsync-path";
  const options = call.options(valued);
  const sources = [...options.operands];
  const target = sources.length > 1 ? sources.pop() : undefined;
  call.read(...sources.filter((source) => !isRemotePath(source)));
  if (target === undefined || (call.name === "rsync" && options.has("n dry-run list-only"))) return;
  const { targets } = possibleOperands(call.args, valued, TRANSFER_FLAGS);
  for (const place of targets.slice(targets.length > sources.length ? 1 : 0)) {
    if (isRemotePath(place)) call.pause("remote", `${call.name} writes files on ${addressOf(place).host}`);
    else
      call.change(
        "put",
        sources.map((source) => arrival(call, source, place, sources.length > 1)),
      );
    if (!isRemotePath(place) && call.args.some((arg) => arg.startsWith("--del"))) call.sweep([place]);
  }
  call.change("within", options.values("backup-dir log-file"));

  if (!options.has("remove-source-files")) return;
  if (sources.some(isRemotePath)) call.pause("remote", "rsync deletes the files that it fetches");
  else call.change("delete", sources);
}

export const network: Family = {
  curl,
  wget,
  "http https xh": httpie,
  "ssh mosh": (call) => {
    const valued = "b c D E e F I i J L l m O o p Q R S W w";
    const options = call.options(valued, true);
    const [host = "", ...rest] = options.operands;
    call.args.splice(0, Infinity, ...rest);
    const words = call.options(valued, true).operands;
    for (const option of options.values("o")) {
      const code = /^(?:Proxy|Local)Command[= ](.*)/is.exec(option)?.[1];
      if (code) call.run(["sh", "-c", code]);
    }
    if (words.length > 0) runRemotely(call, addressOf(host).host, ["sh", "-c", words.join(" ")]);
    else if (call.input !== undefined) runRemotely(call, addressOf(host).host, ["sh"]);
    else if (!options.has("T V G Q N")) call.pause("remote", `${call.name} opens a shell on ${addressOf(host).host}`);
  },
  "scp rsync": transfer,
  "sftp ftp lftp ssh-copy-id sendmail mail mailx mutt msmtp swaks": (call) =>
    call.pause("remote", `${call.name} sends data to another system`),
  "nc ncat netcat telnet socat websocat wscat grpcurl": (call) => {
    const options = call.options("w p s i q");
    const words = options.operands
      .join(" ")
      .replace(/\w+:\/\/|TCP\d?:/gi, "")
      .split(/[ :/,]+/);
    const hosts = words.filter((_, at) => /^\d+$/.test(words[at + 1] ?? ""));
    if (options.has("z")) return;
    if (words.some((word, at) => isBelayAddress(call, word, words[at + 1] ?? "")))
      call.pause("belay", `${call.name} reaches Belay's tools from the shell`);
    else if (options.has("e exec sh-exec") || /\b(EXEC|SYSTEM):/i.test(call.args.join(" ")))
      call.pause("network-code", `${call.name} gives a program to the network`);
    else if (call.input && (hosts.length === 0 || !hosts.every((host) => LOOPBACK.test(host))))
      call.pause("remote", `${call.name} sends data to another system`);
    else call.opaque();
    call.output = DOWNLOAD;
  },
};
