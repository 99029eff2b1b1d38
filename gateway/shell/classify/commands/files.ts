import { basename, dirname } from "node:path/posix";
import { placesOf } from "../access.ts";
import type { Call, Family } from "../call.ts";
import type { Options } from "../options.ts";
import { BELOW, GUESS, isUnknown, NAME, unknown } from "../text.ts";

export function makeFolder(call: Call, word: string): void {
  const { disk } = call.survey;
  const places = placesOf(call, word);
  if (places.length > 0 && places.every((place) => disk.isFolder(place))) return;
  call.change("put", [word]);
  for (const place of places) for (let at = place; at.length > 1; at = dirname(at)) disk.folders.add(at);
}

/** Each source with the path that it will get. */
function pairs(call: Call, options: Options, linkIsFolder = true): [from: string, to: string][] {
  const sources = [...options.operands];
  // The names of backups depend on what is there already.
  if (options.has("b backup S suffix")) call.survey.addTouch();
  const folder = options.value("t target-directory");
  const target = folder ?? (sources.length > 1 ? sources.pop() : call.name === "ln" ? "." : undefined);
  if (target === undefined) {
    if (sources.some(isUnknown)) call.change("put", sources);
    return [];
  }
  const isFolder = placesOf(call, target, linkIsFolder).some((place) => call.survey.disk.isFolder(place));
  const into =
    !options.has("T no-target-directory") &&
    (folder !== undefined || sources.length > 1 || target.endsWith("/") || isFolder);
  return sources.flatMap((source): [string, string][] => {
    if (!into) return [[source, target]];
    if (isUnknown(source)) return [[source, `${target}/${NAME}`]];
    if (/(^|\/)\.\.?\/?$/.test(source)) return [[source, `${target}/${BELOW}`]];
    const places = placesOf(call, source, false);
    if (places.length < 2 && !places.some((place) => basename(place) !== basename(source)))
      return [[source, `${target}/${basename(source)}`]];
    return places.map((place) => [place, `${target}/${basename(place)}`]);
  });
}

/** The new path holds what the old one did: its links, and any text that this command line wrote. */
function carry(call: Call, from: string, to: string, keepsLinks: boolean): void {
  const { disk } = call.survey;
  const [[source], [target]] = [placesOf(call, from, !keepsLinks), placesOf(call, to, false)];
  if (source === undefined || target === undefined || source === target) return;
  disk.origins.set(target, disk.origins.get(source) ?? source);
  for (const known of [disk.links, disk.contents]) {
    for (const [path, value] of Array.from(known)) {
      if (path === source || path.startsWith(`${source}/`)) known.set(target + path.slice(source.length), value);
    }
  }
}

function link(call: Call, options: Options, isSymbolic: boolean): void {
  for (const [from, to] of pairs(call, options, !options.has("n no-dereference h"))) {
    const [place] = placesOf(call, to, false);
    if (!isSymbolic) call.read(from);
    call.change("replace", [to]);
    const target = isSymbolic && !options.has("r relative") ? from.replaceAll(GUESS, "") : placesOf(call, from)[0];
    if (place !== undefined) call.survey.disk.links.set(place, target ?? unknown("a link"));
  }
}

/** The first operand is a mode or an owner, unless it is written like an option. */
function setAttributes(call: Call): void {
  const options = call.options("reference from");
  const modeIsOption = /^(chmod|chattr)$/.test(call.name) && call.args.some((arg) => /^-[rwxXstia]+(,|$)/.test(arg));
  const paths = options.operands.slice(modeIsOption || options.has("reference") ? 0 : 1);
  call.change("update", paths);
  if (options.has("L") && options.has("R"))
    call.pause("unresolved", `${call.name} follows links, which may lead anywhere`);
}

export const files: Family = {
  "rm rmdir unlink rimraf trash trash-put del-cli": (call) => call.change("delete", call.options().operands),
  mkdir: (call) => {
    for (const word of call.options("m mode").operands) makeFolder(call, word);
  },
  touch: (call) => call.change("put", call.options("d t r date reference").operands),
  mkfifo: (call) => call.change("put", call.options("m mode").operands),
  "truncate fallocate": (call) => call.change("put", call.options("s r l size reference length offset").operands),
  chmod: setAttributes,
  "chown chgrp": (call) => {
    setAttributes(call);
    if (process.geteuid?.() !== 0)
      call.survey.addLasting(`${call.name} changes owners, which only root's undo restores`);
  },
  "chattr chflags setfacl setfattr": (call) => {
    if (call.name.startsWith("ch")) setAttributes(call);
    else call.change("update", call.options("m x M X n v set modify").operands);
    call.survey.addLasting(`${call.name} changes attributes that are not saved`);
  },
  "cp install ditto": (call) => {
    const options = call.options("t S m o g target-directory suffix mode owner group sparse no-preserve strip-program");
    if (call.name === "install" && options.has("d directory"))
      return options.operands.forEach((word) => makeFolder(call, word));
    if (call.name === "cp" && options.has("s l symbolic-link link"))
      return link(call, options, options.has("s symbolic-link"));
    for (const [from, to] of pairs(call, options)) {
      call.read(from);
      call.change("copy", [to]);
      carry(call, from, to, options.has("r R a P d recursive archive") && !options.has("L dereference"));
    }
  },
  mv: (call) => {
    for (const [from, to] of pairs(call, call.options("t S target-directory suffix"))) {
      call.change("move", [from]);
      call.change("replace", [to]);
      carry(call, from, to, true);
    }
  },
  "ln link": (call) => {
    const options = call.options("t S target-directory suffix");
    link(call, options, options.has("s symbolic"));
  },
  rename: (call) => {
    call.change("move", call.options().operands.slice(1));
    // The new names come from an expression.
    call.opaque();
  },
  "tee sponge": (call) => {
    const options = call.options();
    for (const path of options.operands) call.write(path, call.input ?? "", options.has("a append"));
    call.output = call.input;
  },
  dd: (call) => {
    const operand = (key: string) =>
      call.args.filter((arg) => arg.startsWith(`${key}=`)).map((arg) => arg.slice(key.length + 1));
    call.read(...operand("if"));
    call.change("put", [...operand("of"), ...call.args.filter((arg) => isUnknown(arg) && !arg.includes("="))]);
  },
  "split csplit": (call) => {
    const options = call.options("a b C l n t f lines bytes prefix filter");
    call.read(...options.operands.slice(0, 1));
    call.change("put", [
      (options.value("f prefix") ?? (call.name === "split" ? options.operands[1] : undefined) ?? "x") + NAME,
    ]);
    for (const code of options.values("filter")) call.runScript(code);
  },
  "shred srm wipe": (call) => {
    call.change("delete", call.options("n s iterations size random-source").operands);
    call.pause("no-image", `${call.name} is meant to destroy data for good`);
  },
};
