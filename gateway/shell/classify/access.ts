import { dirname, join } from "node:path/posix";
import type { Survey } from "./survey.ts";
import { BELOW, GUESS, hasMarks, isUnknown, shown } from "./text.ts";
import type { PauseKind } from "./types.ts";

export interface Actor {
  name: string;
  survey: Survey;
  cwd: string;
  pause(kind: PauseKind, reason: string): void;
}

interface Manner {
  op: "put" | "update" | "delete";
  verb: string;
  /** Acts on a link itself, not on its target. */
  onLink?: boolean;
  /** Replaces or removes all that is beneath the path. */
  wholeTree?: boolean;
  /** Changes some files in a folder, without naming them. */
  within?: boolean;
}

const MANNERS = {
  put: { op: "put", verb: "writes" },
  update: { op: "update", verb: "changes" },
  delete: { op: "delete", verb: "deletes", onLink: true, wholeTree: true },
  move: { op: "delete", verb: "moves", onLink: true, wholeTree: true },
  replace: { op: "put", verb: "writes", onLink: true, wholeTree: true },
  copy: { op: "put", verb: "writes", wholeTree: true },
  within: { op: "update", verb: "writes in", within: true },
} satisfies Record<string, Manner>;

export type Change = keyof typeof MANNERS;

/** Files beneath a deleted folder that are listed too, for the policy's `path` rules. */
const MOST_LISTED = 100;

export const absolute = (cwd: string, path: string): string =>
  path.startsWith("/") || path.startsWith(GUESS) ? path : `${cwd}/${path}`;

/** The resolved places that a word names. None if it cannot be known. */
export function placesOf({ survey, cwd }: Actor, word: string, followLast = true): string[] {
  const path = absolute(cwd, word).replaceAll(GUESS, "");
  return isUnknown(path) ? [] : survey.disk.resolve(path, followLast);
}

/** The part of a path that is known letter for letter. */
function knownPart(path: string): string {
  return hasMarks(path) ? knownPart(dirname(path)) : path;
}

/** How much of a path a command sees: names and sizes, a file's content, or that of all files beneath it. */
export type Sight = "names" | "file" | "tree";

export function pauseForSecret(actor: Actor, path: string): void {
  actor.pause("belay", `${actor.name} reads ${path}, where Belay keeps passwords, keys or images`);
}

/** Belay's secret files at or beneath the places that some words name. */
export const secretsBeneath = (actor: Actor, words: readonly string[]): string[] =>
  words.flatMap((word) => placesOf(actor, word)).flatMap((place) => actor.survey.zones.secretsIn(place));

export function recordRead(actor: Actor, word: string, sight: Sight): void {
  if (word === "" || word === "-") return;
  for (const path of placesOf(actor, word).filter((place) => !isUnknown(place))) {
    if (actor.survey.zones.of(path) === "sink") continue;
    const [held] = sight === "tree" ? actor.survey.zones.secretsIn(path) : [];
    if (sight !== "names" && (held || actor.survey.zones.isSecret(path))) pauseForSecret(actor, held ?? path);
    actor.survey.addEffect("select", `file ${shown(path)}`, shown(path));
  }
}

function listBeneath(survey: Survey, top: string): void {
  const queue = [top];
  for (const folder of queue) {
    if (!survey.disk.isFolder(folder)) continue;
    for (const name of survey.disk.names(folder)) {
      const path = join(folder, name);
      if (queue.push(path) > MOST_LISTED + 1) return;
      survey.addEffect("delete", `file ${path}`, path);
    }
  }
}

/** A write to files that are not named one by one goes through any link among them. */
function checkLinksBeneath({ survey, name }: Actor, folder: string): void {
  const { disk, zones } = survey;
  if (zones.isTemp(folder)) return;
  const links = disk.linksBeneath(folder);
  const leaves = (link: string) => disk.resolve(link).some((place) => !["root", "sink"].includes(zones.of(place)));
  const exit = links?.find(leaves);
  if (exit || !links) survey.addOpaque(exit ? `${name} through the link ${exit}` : name);
}

function judge(actor: Actor, path: string, { op, verb, wholeTree = false, within, onLink }: Manner): void {
  const { survey } = actor;
  const zone = survey.zones.of(path);
  if (zone === "sink" && !onLink) return;
  const does = `${actor.name} ${verb} ${path}`;
  survey.addEffect(op, `${within ? "files in" : "file"} ${shown(path)}`, shown(path));
  const isSomewhereInRoot = hasMarks(path) && knownPart(path) === survey.zones.root;
  if (zone === "root")
    survey.addTouch(within || isSomewhereInRoot ? undefined : knownPart(path), actor.name === "git" && within);
  if ((zone === "root" || zone === "scratch") && !onLink && (wholeTree || path.includes(BELOW)))
    checkLinksBeneath(actor, knownPart(path));
  if (zone === "root" && op === "delete" && !path.includes(BELOW)) listBeneath(survey, path);
  if (zone === "scratch" && !survey.zones.isTemp(knownPart(path)) && survey.disk.stat(knownPart(path)))
    survey.addLasting(`${does} in the temp folder, where nothing is saved`);

  const guard = survey.zones.guard(path, wholeTree);
  if (guard) actor.pause("belay", `${does}, which ${guard}`);
  if (zone === "socket") actor.pause("remote", `${does}, a network connection`);
  else if (zone === "device" || zone === "sink")
    actor.pause("no-image", `${does}, a device, of which no image can be taken`);
  else if (zone === "outside" && !(within && survey.zones.isTemp(path))) {
    actor.pause("outside", `${does}, which is outside the working directory`);
  }
}

export function recordChange(actor: Actor, word: string, change: Change): void {
  if (word === "") return;
  const manner: Manner = MANNERS[change];
  const full = absolute(actor.cwd, word);
  const places = placesOf(actor, word, !manner.onLink);
  const does = `${actor.name} ${manner.verb} ${word}`;
  for (const path of places) if (!isUnknown(path)) judge(actor, path, manner);
  if (places.length === 0 || places.some(isUnknown)) {
    const cause = isUnknown(word)
      ? "whose value is not known or may be empty"
      : "which leads to a place that is not known";
    return actor.pause("unresolved", `${does}, ${cause}`);
  }
  // find may print a link, or the folder itself, so nothing is known of what lies above its results.
  if (new RegExp(`${BELOW}.*/\\.\\.(/|$)`).test(full))
    return actor.pause("unresolved", `${does}, which may be anywhere`);

  if (manner.op === "delete") checkAnchored(actor, word, does);
  else if (full.includes(GUESS))
    actor.survey.addLasting("the host does not say in which folder the command runs, so it may write unsaved files");
}

/** Removing by a relative path is not safe when the host may have started the command elsewhere. */
export function checkAnchored(actor: Actor, word: string, does: string): void {
  if (!absolute(actor.cwd, word).includes(GUESS)) return;
  const advice = "give an absolute path, or begin with cd and one";
  actor.pause("unresolved", `${does}, but the host does not say in which folder the command runs: ${advice}`);
}
