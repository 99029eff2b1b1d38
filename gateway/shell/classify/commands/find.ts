import { basename } from "node:path/posix";
import { placesOf, secretsBeneath } from "../access.ts";
import type { Call, Family } from "../call.ts";
import { BELOW, isUnknown, matches, unknown, withWildcards } from "../text.ts";

const RUNS = /^-(exec|execdir|ok|okdir)$/;
const TAKES_VALUE =
  /^-(i?(name|path|regex|wholename|lname)|x?type|[acm](time|min)|newer\w*|size|perm|user|group|(max|min)depth|printf)$/;

/** Stands for the paths that a search prints. Belay's own files are named if they may be among them. */
function found(call: Call, starts: string[], tests: string[]): string[] {
  const narrows = !tests.some((test) => /^(!|-not|-i?(path|regex|wholename))$/.test(test));
  const names = tests.flatMap((test, at) => (/^-i?name$/.test(test) ? [withWildcards(tests[at + 1] ?? "*")] : []));
  const isUnfiltered = tests.every(
    (test, at) =>
      /^-(delete|print0?|depth|type|m..depth)$/.test(test) || /^-(type|m..depth)$/.test(tests[at - 1] ?? ""),
  );
  const mayMatch = (path: string) =>
    names.length > 0 ? narrows && names.some((name) => matches(name, basename(path))) : isUnfiltered;
  const wanted = tests.flatMap((test, at) =>
    /^-i?name$/.test(test) && !/^(!|-not)$/.test(tests[at - 1] ?? "") && tests[at + 2] !== "-prune"
      ? [withWildcards(tests[at + 1] ?? "*")]
      : [],
  );
  const mayBeSecret = (path: string) =>
    wanted.length === 0 ||
    wanted.some((name) => path.split("/").some((segment) => matches(name.toLowerCase(), segment.toLowerCase())));
  const { disk, zones } = call.survey;
  return starts.flatMap((start) => {
    const places = placesOf(call, start);
    if (places.length > 0 && places.every((place) => disk.stat(place)?.isFile())) return [start];
    const guarded = places.filter((place) => zones.of(place) === "root").flatMap((place) => zones.guardedIn(place));
    // By name in the temp folder, only what matches is at stake, not the whole folder.
    const named = narrows && names.length > 0 && places.some((place) => zones.isTemp(place));
    return [
      ...(named ? names.map((name) => `${start}/${name}`) : [`${start}/${BELOW}`]),
      ...guarded.filter(mayMatch),
      ...secretsBeneath(call, [start]).filter(mayBeSecret),
    ];
  });
}

function find(call: Call): void {
  const args = [...call.args];
  const followsLinks = args.includes("-L") || args.includes("-follow");
  while (/^-([HLPEXdsx]|O\d)$/.test(args[0] ?? "")) args.shift();
  const split = args.findIndex((arg) => /^(-.|[(!])/.test(arg));
  const given = args.splice(0, split < 0 ? args.length : split);
  const starts = given.length > 0 ? given : ["."];
  call.see("names", starts);

  const [tests, commands]: [string[], string[][]] = [[], []];
  for (let arg = args.shift(); arg !== undefined; arg = args.shift()) {
    if (RUNS.test(arg)) {
      const end = args.findIndex((word, at) => word === ";" || (word === "+" && args[at - 1] === "{}"));
      commands.push([arg, ...args.splice(0, end < 0 ? args.length : end)]);
      args.shift();
    } else if (/^-(fprint[0f]?|fls)$/.test(arg)) call.change("put", args.splice(0, 1));
    else tests.push(arg, ...(TAKES_VALUE.test(arg) ? args.splice(0, 1) : []));
  }
  const paths = followsLinks ? [unknown("what find reaches through links")] : found(call, starts, tests);
  if (tests.includes("-delete")) call.change("delete", paths);
  for (const [action = "", ...words] of commands) {
    for (const path of paths) {
      const state = action.endsWith("dir")
        ? { ...call.state, cwd: unknown("each folder that find visits") }
        : call.state;
      const [place = path] = action.endsWith("dir") ? placesOf(call, path) : [];
      call.run(
        words.map((word) => word.split("{}").join(place)),
        state,
      );
    }
  }
  if (commands.length === 0 && !tests.some((test) => /^-(printf|ls)$/.test(test)))
    call.output = `${paths.join("\n")}\n`;
}

function fd(call: Call): void {
  const at = call.args.findIndex((arg) => /^(-[xX]|--exec(-batch)?)$/.test(arg));
  const words = at < 0 ? [] : call.args.splice(at).slice(1);
  const options = call.options("e t E d S extension type exclude max-depth search-path base-directory");
  call.enter(options.value("base-directory"));
  const starts = [...options.operands.slice(1), ...options.values("search-path")];
  const paths = options.has("L follow")
    ? [unknown("what fd reaches through links")]
    : (starts.length > 0 ? starts : ["."]).map((start) => `${start}/${BELOW}`);
  const [pattern = ""] = options.operands;
  const endings = options.values("e extension");
  const mayMatch = (name: string) =>
    (/[^\w-]/.test(pattern) || name.includes(pattern.toLowerCase())) &&
    (endings.length === 0 || endings.some((ending) => name.endsWith(ending)));
  paths.push(...secretsBeneath(call, starts.length > 0 ? starts : ["."]).filter((path) => mayMatch(basename(path))));
  if (words.length > 0) runForEach(call, words, paths);
  else call.output = `${paths.join("\n")}\n`;
}

function runForEach(
  call: Call,
  words: string[],
  items: string[],
  placeholder: string | RegExp = /\{[/.]{0,2}\}/,
): void {
  const isPlaced = words.some((word) => word.split(placeholder).length > 1);
  for (const item of items)
    call.run(isPlaced ? words.map((word) => word.split(placeholder).join(item)) : [...words, item]);
}

function itemsOf(call: Call, text: string | undefined, separator: RegExp): string[] {
  call.input = undefined;
  if (text === undefined) return [unknown("its input")];
  return [...new Set(text.split(separator).filter(Boolean))].map((item) => item.replace(/["']/g, ""));
}

function xargs(call: Call): void {
  const options = call.options("a d E I J L n P s arg-file delimiter max-args max-procs max-lines", true);
  const words = options.operands.length > 0 ? options.operands : ["echo"];
  call.read(...options.values("a arg-file"));
  const placeholder = options.value("I J replace") ?? (options.has("i replace") ? "{}" : undefined);
  const text = options.has("a arg-file")
    ? undefined
    : call.input?.split(options.value("d delimiter") ?? "\n").join("\n");
  const items = itemsOf(call, text, placeholder ? /\s*\n\s*/ : /\s+/);
  if (placeholder) runForEach(call, words, items, placeholder);
  else call.run([...words, ...items]);
}

function parallel(call: Call): void {
  const options = call.options("j n N S a jobs sshlogin colsep", true);
  if (options.has("S sshlogin")) call.pause("remote", "parallel runs commands on other machines");
  const at = options.operands.findIndex((word) => word.startsWith(":::"));
  const given = at < 0 ? undefined : options.operands.splice(at);
  const items =
    given?.[0] === ":::" ? given.slice(1) : itemsOf(call, given || options.has("a") ? undefined : call.input, /\n/);
  const code = options.operands.join(" ");
  for (const item of items) {
    const word = isUnknown(item) ? '"$1"' : `'${item.replaceAll("'", "")}'`;
    const placed = code.replace(/\{[/.\d]{0,2}\}/g, () => word);
    call.runScript(code === "" ? item : placed === code ? `${code} ${word}` : placed, {
      ...call.state,
      parameters: ["sh", item],
    });
  }
}

export const finders: Family = { "find gfind": find, "fd fdfind": fd, xargs, parallel };
