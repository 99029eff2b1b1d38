import { randomUUID } from "node:crypto";
import { existsSync, linkSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Failure } from "../../base/errors.ts";

const VERSION = 1;

/** A home's note that its ledger is a shared one. */
export interface Membership {
  /** Names the home among the others. */
  id: string;
  /** While `belay ledger migrate` is at work, neither ledger may be used. */
  isMoving: boolean;
}

export const membershipFile = (home: string): string => join(home, "ledger.shared");

function parsed(text: string) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

export function readMembership(home: string): Membership | undefined {
  const file = membershipFile(home);
  if (!existsSync(file)) return undefined;
  const { version, id, isMoving } = parsed(readFileSync(file, "utf8")) ?? {};
  if (version > VERSION) throw new Failure(`${file} was written by a newer Belay. Upgrade this one.`);
  if (typeof id !== "string") throw new Failure(`${file} is damaged. Put back a copy of it, or use a new home.`);
  return { id, isMoving: isMoving === true };
}

function draftOf(home: string, membership: Membership): string {
  const draft = `${membershipFile(home)}.${randomUUID()}`;
  writeFileSync(draft, `${JSON.stringify({ version: VERSION, ...membership })}\n`, { mode: 0o600, flush: true });
  return draft;
}

export function writeMembership(home: string, membership: Membership): void {
  renameSync(draftOf(home, membership), membershipFile(home));
}

/** Of several processes that join at once, all get the first one's id. */
export function beginMembership(home: string, isMoving = false): Membership {
  const membership = { id: randomUUID(), isMoving };
  const draft = draftOf(home, membership);
  try {
    linkSync(draft, membershipFile(home));
    return membership;
  } catch (error) {
    const earlier = readMembership(home);
    if (earlier) return earlier;
    throw error;
  } finally {
    rmSync(draft);
  }
}
