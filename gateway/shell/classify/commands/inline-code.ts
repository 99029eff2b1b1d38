import type { Call } from "../call.ts";
import { checkLimit } from "../limits.ts";
import { DOWNLOAD, isUnknown, NAME, unknown } from "../text.ts";
import { belayPorts } from "./belay.ts";
import { request } from "./network.ts";

/**
 * Python, JavaScript, Ruby, Perl and PHP are not parsed. Strings are set aside, and the calls that delete, write, run or
 * send are looked for in what is left. The code counts as opaque whatever is found.
 */
const STRINGS =
  /"""[^]*?"""|'''[^]*?'''|"(?:\\[^]|[^"\\\n])*"|'(?:\\[^]|[^'\\\n])*'|`(?:\\[^]|[^`\\])*`|(?<=^|\s)(?:#|\/\/) .*/g;
const DELETES =
  /\b(rmtree|remove_tree|removedirs|os\.remove|unlink(Sync)?|rmdir(Sync)?|rmSync|(fs|promises|\))\.rm|removeSync|rimraf|rm_rf?|rm_f|FileUtils\.rm|(File|Dir)\.delete|Deno\.remove)\b/g;
const WRITES =
  /\b((write|append)(Text)?File(Sync)?|createWriteStream|write_(text|bytes)|file_put_contents|(File|Bun|IO)\.write|truncate(Sync)?|chmod(Sync)?|chown|mkdir(Sync|_p)?|makedirs|touch|to_csv)\b/g;
const COPIES =
  /\b(shutil\.copy\w*|copyFile(Sync)?|cpSync|FileUtils\.cp\w*|(shutil\.move|os\.(?:rename|replace)|renameSync|File\.rename|FileUtils\.mv))\b/g;
const OPENS = /\bf?open(Sync)?\b/g;
const RUNS =
  /\b(system|popen|Popen|subprocess\.(run|call|check_\w+|getoutput)|exec(File)?Sync|spawn(Sync)?|(?<=(child_process|cp|\))\.)exec(File)?|shell_exec|passthru)\b/g;
const SENDS = /\b(?:requests|httpx|axios)\.(post|put|patch|delete)\b|\bfetch\b/g;
const HOME = /\bPath\.home\(\)|(?:os|require\(§\d+§\))\.homedir\(\)|process\.env\.HOME|Dir\.home|\$ENV\{HOME\}/g;
const PATH_CALLS =
  /\b(?:(?:os\.)?path\.(?:join|expanduser|abspath|resolve)|(?:pathlib\.)?Path|File\.(?:join|expand_path)|str)\(([^()]*)\)(?:\.expanduser\(\))?/g;

class Code {
  readonly strings: string[] = [];
  readonly bare: string;

  constructor(
    private readonly call: Call,
    text: string,
  ) {
    const home = call.env("HOME") ?? unknown("~");
    let bare = text.replaceAll("§", "").replace(STRINGS, (literal, at: number) => {
      if (/^[#/]/.test(literal)) return "";
      const body = literal
        .replace(/^("""|'''|.)([^]*)\1$/, "$2")
        .replace(/\\(["'\\])/g, "$1")
        .replaceAll("\\n", "\n");
      const holes = text[at - 1] === "f" ? /\{[^{}]*\}/g : /[$#]\{[^{}]*\}/g;
      const kept = this.keep(body.replace(holes, (hole, offset: number) => (offset === 0 ? unknown(hole) : NAME)));
      return literal.startsWith("`") && /^(perl|ruby|php)/.test(call.name) ? `system(${kept})` : kept;
    });
    bare = bare.replace(/\b[rfb](?=§\d+§)(?<!§\d*)/g, "").replace(HOME, () => this.keep(home));
    bare = bare.replace(/(?:os\.environ|ENV|os\.getenv|getenv)[[(]§(\d+)§[\])]/g, (all, index: string) =>
      this.keep(call.env(this.strings[Number(index)] ?? "") ?? unknown(all)),
    );
    this.bare = bare;
    for (let pass = 0; pass < 3; pass++) {
      this.bare = bare = bare.replace(PATH_CALLS, (all, inner: string) => {
        const parts = inner.split(",").map((part) => this.value(part));
        return parts.includes(undefined) ? all : this.keep(parts.join("/").replace(/^~(?=\/|$)/, () => home));
      });
    }
  }

  private keep(text: string): string {
    return `§${this.strings.push(text) - 1}§`;
  }

  /** A string, strings joined by `+` or `/`, or a variable that is assigned one once. */
  value(expression = "", follows = true): string | undefined {
    const pieces = expression
      .trim()
      .split(/\s*([+/])\s*/)
      .map((piece) => {
        if (/^§\d+§$/.test(piece)) return this.strings[Number(piece.slice(1, -1))];
        if (piece === "+" || piece === "/") return piece === "/" ? "/" : "";
        if (!follows || !/^\$?\w+$/.test(piece)) return undefined;
        const [only, second] = this.bare.matchAll(new RegExp(`\\b${piece.replace("$", "")} *=(?!=)([^;\\n]*)`, "g"));
        return only && !second ? this.value(only[1], false) : undefined;
      });
    return pieces.includes(undefined) ? undefined : pieces.join("");
  }

  /** Each call of a kind, with its arguments. A path that it is called on comes first. */
  *calls(pattern: RegExp): Generator<{ found: RegExpExecArray; args: string[] }> {
    for (const found of this.bare.matchAll(pattern)) {
      const end = found.index + found[0].length;
      const list = /^ ?\(((?:[^()]|\([^()]*\))*)|^ +([§$][^;\n]*)/.exec(this.bare.slice(end, end + 500));
      if (!list) continue;
      const receiver = /(§\d+§|\w+|(?<!\w)\([^()]*\))\.$/
        .exec(this.bare.slice(Math.max(found.index - 80, 0), found.index))?.[1]
        ?.replace(/[()]/g, "");
      const args = (list[1] ?? list[2] ?? "").split(",");
      const isMethod = this.value(receiver) !== undefined || found[0].startsWith("write_");
      this.call.survey.countCommand(() => undefined);
      yield { found, args: isMethod ? [receiver ?? "", ...args] : args };
    }
  }
}

export function scanInlineCode(call: Call, text: string): void {
  call.opaque();
  if (text.includes(DOWNLOAD) || (isUnknown(text) && !/\w/.test(text))) return void call.canRead(text);
  checkLimit("code", text.length);
  const code = new Code(call, text);
  for (const { args } of code.calls(DELETES))
    call.change("delete", [code.value(args[0]) ?? unknown("a path that its code works out")]);
  for (const { args } of code.calls(WRITES))
    call.change(
      "put",
      [code.value(args[0])].filter((path) => !isUnknown(path ?? "")),
    );
  for (const { found, args } of code.calls(COPIES)) {
    if (found[4]) call.change("move", [code.value(args[0])]);
    call.change("put", [code.value(args[1])]);
  }
  for (const { args } of code.calls(OPENS)) {
    const [first, second, third] = args.map((arg) => code.value(arg.replace(/^\s*mode\s*=/, "")));
    if (second?.startsWith(">")) call.change("put", [third ?? second.replace(/^>+\s*/, "")]);
    else if (first === undefined || isUnknown(first)) continue;
    else if (/^([wax][bt+]*|r[bt]?\+b?)$/.test(second ?? "")) call.change("put", [first]);
    else call.read(first);
  }
  for (const { args } of code.calls(RUNS)) {
    const words = args
      .filter((arg) => !/^\s*(\{|\w+\s*[=:])|\}\s*$/.test(arg))
      .map((arg) => code.value(arg.replace(/[[\]]/g, "")) ?? unknown("a value that its code works out"));
    const [first = ""] = words;
    if (first === "" || (args.length === 1 && args[0] === "")) continue;
    if (/\s/.test(first) && !args[0]?.includes("[")) call.run(["sh", "-c", first]);
    else if (!args[0]?.includes("sys.executable")) call.run(words);
  }
  for (const { found, args } of code.calls(SENDS)) {
    const method = found[1] ?? code.value(/method\s*:\s*(§\d+§)/.exec(args.join(","))?.[1]) ?? "GET";
    request(call, code.value(args[0]) ?? unknown("an address that its code works out"), method);
  }
  const fetches = /\b(urlopen|requests\.get|fetch|https?\.get|URI\.open)\b/.test(code.bare);
  if (fetches && /(?<![.\w])(exec|eval)\b/.test(code.bare))
    call.pause("network-code", `${call.name} runs code that comes from the network`);
  const [httpPort] = belayPorts(call);
  const isBelays = (string: string) =>
    /^(belay|BELAY_(GATEWAY_URL|AUTHORITY_KEY))$|^belay (mcp|approve)/.test(string) ||
    new RegExp(`(localhost|127\\.0\\.0\\.1):${httpPort}(?!\\d|/(healthz|readyz|metrics))`).test(string);
  const connects = fetches || /\b(\w*[cC]lient\w*|request|connect|import|require)\b/.test(code.bare);
  if (connects && (code.strings.some(isBelays) || /\bBELAY_GATEWAY_URL\b/.test(code.bare)))
    call.pause("belay", `${call.name} reaches Belay's tools from a client built in the shell`);
}
