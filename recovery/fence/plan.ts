import { Refused, UsageError } from "../../base/errors.ts";
import { counted } from "../../base/text.ts";
import type { Resource } from "../../capture/resource.ts";
import { digestOf } from "../../ledger/chain/chain.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { Exception, StatedOutcome } from "../../ledger/recovery/reconciliation.ts";
import type { Unpacked } from "../backup/archive.ts";
import { latestHistories } from "./keys.ts";
import { storeName } from "./marks.ts";
import { type Examined, type Survey, survey, withInventory } from "./survey.ts";

export interface Choices {
  outcomes: { id: string; finding: StatedOutcome; evidence: string }[];
  defer: string[];
  quarantine: string[];
  rebuild: string[];
  archive?: Unpacked;
}

export interface ReconcileParts {
  home: string;
  ledger: Ledger;
  /** Those that have a store. */
  resources: Resource[];
}

export type Plan = Awaited<ReturnType<typeof planReconciliation>>;

function checkNames({ outcomes, defer, quarantine, rebuild }: Choices, { possiblySent, stores }: Survey): void {
  const named = [...outcomes.map(({ id }) => id), ...defer];
  for (const [index, id] of named.entries()) {
    if (named.indexOf(id) < index) throw new UsageError(`${id} is given more than one choice.`);
    if (!possiblySent.some((open) => open.id === id))
      throw new UsageError(`${id} is not possibly sent, or its outcome is on record. "belay fence status" lists them.`);
  }
  const names = [...stores.map(({ name }) => name), "identity"];
  const odd = [...quarantine, ...rebuild].find((name) => !names.includes(name));
  if (odd !== undefined) throw new UsageError(`There is no store ${odd}. The names are: ${names.join(", ")}.`);
}

/** The store as it will be once it has been filled from the archive. */
async function rebuilt({ ledger, resources }: ReconcileParts, store: Examined, archive?: Unpacked): Promise<Examined> {
  const archived = resources.filter((resource) => resource.fillFrom !== undefined);
  const resource = archived.find((one) => storeName(one) === store.name);
  if (!resource || !archive)
    throw new UsageError(
      `--rebuild takes ${archived.map(storeName).join(", ")} or identity, and needs --archive FILE.`,
    );
  if (store.inventory?.exists !== false)
    throw new Refused(`The ${store.name} store exists, so it is not rebuilt. Move it aside first, or quarantine it.`);
  return withInventory(ledger, resource, store, "content", archive.folder);
}

/** The installation that the ledger will be. Null for a new one. */
async function installationOf(ledger: Ledger, { identity, fence }: Survey, { archive, rebuild }: Choices) {
  const known = identity?.id ?? fence?.snapshot?.installation;
  if (archive) {
    const { installation, head } = archive.manifest;
    const isOurs = known ? known === installation : head.seq > 0 && (await ledger.marks.chainHas(head));
    if (!isOurs) throw new Refused(`${archive.file} is an archive of another installation. Nothing was changed.`);
  }
  if (!rebuild.includes("identity")) return identity?.id ?? null;
  if (identity) throw new Refused("The ledger has its identity, so that is not rebuilt.");
  const installation = known ?? archive?.manifest.installation;
  if (installation) return installation;
  throw new UsageError("--rebuild identity needs --archive FILE.");
}

function storeTrouble({ name, state, lost, damaged, error }: Examined, resource?: Resource): string | undefined {
  const cure = resource?.fillFrom ? `--rebuild ${name} --archive FILE, or ` : "bring it back, or ";
  const count = new Set([...lost, ...damaged]).size;
  const what = error ?? `the images of ${counted(count, "action")} are gone or damaged`;
  return error || count > 0 ? `the ${name} store is ${state}: ${what} (${cure}--quarantine ${name})` : undefined;
}

/** Changes nothing. It reads every retained image, and its fingerprint covers all that it found and all that was chosen. */
export async function planReconciliation(parts: ReconcileParts, choices: Choices) {
  const { home, ledger, resources } = parts;
  const resourceOf = (name: string) => resources.find((resource) => storeName(resource) === name);
  const found = await survey(ledger, resources, "content");
  const { fence, identity, possiblySent, proven, deferred } = found;
  if (!fence && deferred.length === 0) throw new Refused("There is no fence and no deferred action to reconcile.");
  checkNames(choices, found);
  const { archive, quarantine, rebuild } = choices;
  if (!fence && quarantine.length + rebuild.length > 0) throw new Refused("Stores are reconciled only under a fence.");
  const installation = await installationOf(ledger, found, choices);

  const unsettled: string[] = [];
  const exceptions: Exception[] = choices.defer.toSorted().map((name) => ({ kind: "deferred", name }));
  const stores: Examined[] = [];
  for (const examined of fence ? found.stores : []) {
    const store = rebuild.includes(examined.name) ? await rebuilt(parts, examined, archive) : examined;
    const { name, error, lost, damaged } = store;
    const trouble = storeTrouble(store, resourceOf(name));
    stores.push(store);
    if (!quarantine.includes(name)) unsettled.push(...(trouble ? [trouble] : []));
    else if (!trouble) throw new Refused(`Nothing is missing from the ${name} store, so it is not quarantined.`);
    else if (error) exceptions.push({ kind: "quarantined", name });
    else for (const action of new Set([...lost, ...damaged])) exceptions.push({ kind: "lost", name: action });
  }
  if (!installation && !quarantine.includes("identity"))
    unsettled.push("the ledger has no identity (--rebuild identity --archive FILE, or --quarantine identity)");

  const given = choices.outcomes.toSorted((a, b) => a.id.localeCompare(b.id));
  const chosen = new Set([...given.map(({ id }) => id), ...choices.defer, ...deferred]);
  for (const { id } of possiblySent.filter((open) => !chosen.has(open.id)))
    unsettled.push(
      `${id} was possibly sent (--applied ${id}=EVIDENCE, --not-applied ${id}=EVIDENCE, or --defer ${id})`,
    );
  const outcomes: Record<string, StatedOutcome> = {};
  for (const { id, status } of proven) outcomes[id] = status === "failed" ? "not-applied" : "applied";
  for (const { id, finding } of given) outcomes[id] = finding;

  const marks = stores.flatMap(({ mark }) => mark ?? []);
  const keys = latestHistories([await ledger.keyChanges(), ...marks.map((mark) => mark.keys)]);
  const terms = {
    version: 1,
    fence: fence?.id ?? null,
    snapshot: fence?.snapshot ?? null,
    home,
    installation,
    epoch: Math.max(identity?.epoch ?? 0, ...marks.map(({ epoch }) => epoch)) + (fence ? 1 : 0),
    archive: archive ? { file: archive.file, id: archive.manifest.id, digest: archive.digest } : null,
    inventory: stores.map(({ name, markState, mark, inventory, lost, damaged }) => {
      const place = resourceOf(name)?.marks?.place ?? null;
      const checkpoint = mark ? { epoch: mark.epoch, seq: mark.seq, hash: mark.hash } : null;
      const faults = digestOf(JSON.stringify([lost, damaged]));
      return { name, place, standing: markState ?? null, checkpoint, digest: inventory?.digest ?? null, faults };
    }),
    outcomes,
    evidence: Object.fromEntries(given.map(({ id, evidence }) => [id, digestOf(evidence)])),
    deferred: choices.defer.toSorted(),
    quarantined: quarantine.toSorted(),
    rebuilt: rebuild.toSorted(),
    writtenOff: exceptions.filter(({ kind }) => kind === "lost").length,
    keys: digestOf(JSON.stringify(keys.map((history) => history.map(({ token }) => token)))),
    freezes: stores.some(({ markState, mark }) => markState === "ahead" && mark?.frozen),
  };
  return { fingerprint: digestOf(JSON.stringify(terms)), terms, unsettled, found, stores, exceptions, keys };
}
