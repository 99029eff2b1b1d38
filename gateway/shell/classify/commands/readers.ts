import { relative } from "node:path/posix";
import { isIgnored } from "../../../../capture/files/git/ignore.ts";
import { pauseForSecret, placesOf, secretsBeneath } from "../access.ts";
import type { Call, Family } from "../call.ts";
import type { Options } from "../options.ts";
import { BELOW, CONSENT, DOWNLOAD, hasMarks, matches, NAME, shown, STAR, unknown, withWildcards } from "../text.ts";

const LISTERS = /^(tree|stat|du|df|eza|exa|lsattr|getfacl|namei|wc|cloc|tokei)$/;

/** What a reader has been given, as far as it is known. */
function material(call: Call, files: string[]): string {
  const texts = (files.length > 0 ? files : ["-"]).map(
    (file) => call.contentOf(file) ?? unknown(`the text of ${shown(file)}`),
  );
  return texts.join("");
}

/** Reads its operands. One that `keepsLines` prints only lines that it was given. */
const reader =
  (valued: string, { keepsLines = false, skip = 0, outputs = "" } = {}) =>
  (call: Call) => {
    const options = call.options(`${valued} ${outputs}`);
    const files = options.operands.slice(skip);
    call.see(LISTERS.test(call.name) ? "names" : call.name === "diff" ? "tree" : "file", files);
    call.change("put", options.values(outputs));
    const text = material(call, files);
    if (text.includes(DOWNLOAD)) call.output = DOWNLOAD;
    else if (keepsLines && (call.name === "cat" || !options.has("c bytes"))) call.output = text;
  };

/** Its second operand is where it writes. */
const converter = (valued: string) => (call: Call) => {
  const options = call.options(valued);
  const [from, to] = options.operands;
  if (from) call.read(from);
  if (to !== "-") call.change("put", [to]);
  if (call.name === "uniq" && !from && !options.has("c count")) call.output = call.input;
};

const beneath = (call: Call, folders: string[]) =>
  folders.map((path) => (hasMarks(path) && !path.includes(NAME) ? path : `${path}/${BELOW}`)).join("\n") +
  (call.input ? "" : "\n");

/** Whether a search gets to a file, from the folder `top`. */
function isSearched({ name, survey }: Call, options: Options, top: string, path: string): boolean {
  const segments = relative(top, path).split("/");
  const fits = (names: string[]) => (glob: string) => names.some((segment) => matches(withWildcards(glob), segment));
  const globs = options.values("g glob");
  const skipped = [
    ...options.values("exclude-dir exclude"),
    ...globs.flatMap((glob) => /^!([^/]+)\/?$/.exec(glob)?.[1] ?? []),
  ];
  const wanted = [...options.values("include"), ...globs.filter((glob) => !glob.startsWith("!"))];
  if (skipped.some(fits(segments))) return false;
  if (wanted.length > 0 && !wanted.some((glob) => /[/{]/.test(glob) || fits(segments.slice(-1))(glob))) return false;
  if (!/^(rg|ag)$/.test(name) || wanted.length > 0 || options.has("u unrestricted")) return true;
  if (!options.has("hidden .") && segments.some((segment) => segment.startsWith("."))) return false;
  return options.has("no-ignore no-ignore-vcs") || !survey.disk.stat(`${top}/.git`) || !isIgnored(top, path);
}

function search(call: Call): void {
  const options = call.options(`e f m A B C d D regexp file max-count include exclude exclude-dir context pre
    ${call.name.endsWith("grep") ? "" : "g t T r j M glob iglob type type-not replace max-depth sort"}`);
  const files = options.operands.slice(options.has("e f regexp file files") ? 0 : 1);
  call.see("file", [...files, ...options.values("f file")]);
  const isGrep = call.name.endsWith("grep");
  const descends = isGrep ? options.has("r R recursive dereference-recursive d directories") : !options.has("files");
  const starts = files.length > 0 ? files : isGrep || call.input === undefined ? ["."] : [];
  for (const start of descends ? starts : []) {
    const [top = ""] = placesOf(call, start);
    const secret = secretsBeneath(call, [start]).find((path) => isSearched(call, options, top, path));
    if (secret) pauseForSecret(call, secret);
  }
  for (const program of options.values("pre")) call.run([program, `./${BELOW}`]);
  if (options.has("l L files-with-matches files-without-match files"))
    call.output = beneath(call, files.length > 0 ? files : ["."]);
  else if (files.length === 0 && !options.has("o only-matching n b H r R replace"))
    call.output = options.has("c count") ? NAME : call.input;
}

export const readers: Family = {
  "cat tac": reader("", { keepsLines: true }),
  "head tail": reader("n c lines bytes", { keepsLines: true }),
  sort: (call) => {
    reader("k t S T key field-separator", { keepsLines: true, outputs: "o output" })(call);
    if (call.options().hasStartOf("compress-program")) call.opaque();
  },
  shuf: reader("n i", { keepsLines: true, outputs: "o output" }),
  less: reader("", { outputs: "o O log-file" }),
  history: (call) => {
    const options = call.options("d");
    if (options.has("w a")) call.change("put", [options.operands[0] ?? `${call.env("HOME")}/.bash_history`]);
  },
  "grep egrep fgrep zgrep rg ag ack": search,
  "uniq xxd": converter("f s w c g l"),
  "tree iconv": reader("L I P f t", { outputs: "o output" }),
  yes: (call) => {
    if (!/^no?$/i.test(call.args.join(" "))) call.output = CONSENT;
  },
  jq: (call) => {
    reader("indent", { skip: 1 })(call);
    call.see("file", call.options("f from-file").values("f from-file"));
  },
  cut: reader("d f c b"),
  ls: (call) => {
    const options = call.options("I w ignore");
    call.see("names", options.operands);
    const [only, second] = options.operands;
    if (options.has("l a R s i g o n") || second !== undefined) return;
    call.output = `${only === undefined ? STAR : options.has("d") || hasMarks(only) ? only : NAME}\n`;
  },
  base64: (call) => {
    reader("w wrap i", { outputs: "o output" })(call);
    const options = call.options("w wrap");
    const text = material(call, options.operands);
    if (!options.has("d D decode") || hasMarks(text)) return;
    const decoded = Buffer.from(text, "base64").toString();
    if (!hasMarks(decoded)) call.output = decoded;
  },
  [`more bat nl wc od hexdump strings file stat du df diff cmp comm join paste column fold fmt expand unexpand rev
    md5sum sha1sum sha224sum sha256sum sha384sum sha512sum shasum md5 b2sum cksum sum base32 zcat bzcat xzcat zstdcat
    zipinfo readelf objdump nm size ldd eza exa lsattr getfacl namei cloc tokei look pr tsort shellcheck`]: reader(""),
  [`tr expr bc cal factor numfmt clear tput tty stty locale getconf getent groups users who w last uptime free vmstat
    iostat top htop pstree lscpu lsblk lsusb lspci lsmod blkid findmnt ss netstat dig nslookup host whois ping traceroute
    man info apropos whatis envsubst sw_vers lsb_release pg_isready apt-cache dpkg-query sync`]: () => {},
  // Their output names processes, and `kill` needs to know whose.
  "ps pgrep pidof lsof": (call) => {
    call.output = unknown(`$(${call.name} ${shown(call.args.join(" "))})`);
  },
};
