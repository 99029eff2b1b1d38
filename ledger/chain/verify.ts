import { ACTION_KINDS, differences, sealOf } from "../actions/action-entries.ts";
import { readAnchor } from "./anchor.ts";
import { digestOf, eachEntry, GENESIS, hashOf, type Head } from "./chain.ts";
import type { Store } from "../storage/tables.ts";

export interface Problem {
  kind: "edited" | "removed" | "unlinked" | "anchor" | "action" | "authority";
  message: string;
}

export interface Verification {
  intact: boolean;
  entries: number;
  head: Head;
  /** The first 100 of `problemCount`. */
  problems: Problem[];
  problemCount: number;
}

type Report = (kind: Problem["kind"], message: string) => void;

const PAGE = 2000;
const PROBLEMS_LISTED = 100;

const missing = (first: number, last: number) =>
  first === last ? `Entry ${first} is missing` : `Entries ${first} to ${last} are missing`;

async function checkChain(store: Store, anchorPath: string, savedHead: string | undefined, report: Report) {
  // Read first: it only ever names what was committed earlier, so a writer cannot get it ahead of the scan.
  const anchor = readAnchor(anchorPath);
  if (!anchor) report("anchor", `The anchor ${anchorPath} is missing or damaged, so a removed tail would not show.`);
  let head = GENESIS;
  let entries = 0;
  let hasSavedHead = savedHead === undefined || savedHead === GENESIS.hash;
  for await (const entry of eachEntry(store)) {
    const { seq, hash, previous } = entry;
    if (seq > head.seq + 1) report("removed", `${missing(head.seq + 1, seq - 1)}.`);
    else if (previous !== head.hash) report("unlinked", `Entry ${seq} was not written after what now precedes it.`);
    if (hashOf(entry) !== hash) report("edited", `Entry ${seq} was edited.`);
    if (seq === anchor?.seq && hash !== anchor.hash)
      report("anchor", `Entry ${seq} is not the one that was anchored: the chain was cut or rewritten up to there.`);
    hasSavedHead ||= hash === savedHead;
    head = { seq, hash };
    entries++;
  }
  if (anchor && anchor.seq > head.seq) report("removed", `${missing(head.seq + 1, anchor.seq)} from the end.`);
  if (!hasSavedHead) report("anchor", `No entry has the hash ${savedHead}: the chain was cut or rewritten.`);
  return { entries, head };
}

function parseEvidence(evidence: string): Record<string, unknown> {
  try {
    return JSON.parse(evidence) ?? {};
  } catch {
    return {};
  }
}

/** A row and its entry are read by one statement, so an action that changes meanwhile raises no alarm. */
async function checkActionRows(store: Store, report: Report): Promise<void> {
  const first = store
    .selectFrom("action")
    .selectAll()
    .select((outer) =>
      outer
        .selectFrom("entry")
        .select("evidence")
        .whereRef("subject", "=", "action.id")
        .where("kind", "in", ACTION_KINDS)
        .orderBy("seq", "desc")
        .limit(1)
        .as("evidence"),
    )
    .orderBy("position")
    .limit(PAGE);
  let page = await first.execute();
  for (let last = page.at(-1); last; last = page.at(-1)) {
    for (const { evidence, ...row } of page) {
      const changed = evidence === null ? [] : differences(sealOf(row), parseEvidence(evidence));
      if (evidence === null) report("action", `Action ${row.id} has no entry.`);
      if (changed.length > 0) report("action", `Action ${row.id} differs from its entry in: ${changed.join(", ")}.`);
    }
    page = await first.where("position", ">", last.position).execute();
  }
}

async function checkRemovedActions(store: Store, report: Report): Promise<void> {
  const orphans = await store
    .selectFrom("entry")
    .leftJoin("action", "action.id", "entry.subject")
    .select(["seq", "subject"])
    .where("kind", "=", "verdict")
    .where("action.id", "is", null)
    .execute();
  for (const { seq, subject } of orphans) report("action", `Action ${subject}, of entry ${seq}, was removed.`);
}

/** Removing a freeze's row would thaw without a signature. */
async function checkFreezes(store: Store, report: Report): Promise<void> {
  const lifted = await store
    .selectFrom("entry")
    .select(["seq", "subject"])
    .where("kind", "=", "freeze")
    .where("subject", "not in", store.selectFrom("freeze").select("id"))
    .where("subject", "not in", store.selectFrom("entry").select("subject").where("kind", "=", "thaw"))
    .execute();
  for (const { seq, subject } of lifted)
    report("authority", `Freeze ${subject}, of entry ${seq}, ended without a thaw.`);
}

/** Removing or spoiling a key's removal would enrol it again. The entries are read first, since rows are only added. */
async function checkKeyChanges(store: Store, report: Report): Promise<void> {
  const entries = await store
    .selectFrom("entry")
    .select(["seq", "kind", "subject", "evidence"])
    .where("kind", "in", ["key.enrolled", "key.removed"])
    .orderBy("seq")
    .execute();
  const rows = await store.selectFrom("keyChange").selectAll().execute();
  for (const [index, { seq, kind, subject, evidence }] of entries.entries()) {
    const row = rows.find(({ position }) => position === index + 1);
    const { publicKey, name, token } = parseEvidence(evidence);
    const change = kind === "key.enrolled" ? "add" : "remove";
    if (row?.change !== change || row.publicKey !== publicKey || row.name !== name || digestOf(row.token) !== token)
      report("authority", `The change to key ${subject}, of entry ${seq}, was edited or removed.`);
  }
}

/** `savedHead` is the hash of an earlier head, kept where whoever can write the home cannot reach. */
export async function verifyLedger(store: Store, anchorPath: string, savedHead?: string): Promise<Verification> {
  const problems: Problem[] = [];
  let problemCount = 0;
  const report: Report = (kind, message) => {
    if (++problemCount <= PROBLEMS_LISTED) problems.push({ kind, message });
  };
  const chain = await checkChain(store, anchorPath, savedHead, report);
  await checkActionRows(store, report);
  await checkRemovedActions(store, report);
  await checkFreezes(store, report);
  await checkKeyChanges(store, report);
  return { intact: problemCount === 0, ...chain, problems, problemCount };
}
