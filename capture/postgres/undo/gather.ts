import pg from "pg";
import { Refused } from "../../../base/errors.ts";
import type { TableRule } from "../../../policy/tables.ts";
import { sum } from "../../join-plans.ts";
import type { UndoRequest } from "../../undo-plan.ts";
import { transactionOf } from "../images/changes.ts";
import { answersTo } from "../images/history.ts";
import { findTable, type Layout, loadLayouts, loadLiveTable, type Lost, mapColumns } from "../images/layout.ts";
import { attempt, batchesOf, call, isAboutData, NOT_PERMITTED, rowOf, rowsOf, run } from "../query.ts";
import { formatRow, parseRow, type Row } from "../images/row-text.ts";
import { Translation } from "./translate.ts";
import { decideRules } from "./rules.ts";
import type { TriggerPolicy } from "./trigger-policy.ts";
import { type Choice, obstacle, PHASES, type Target, type Undo } from "./workspace.ts";

interface Chosen {
  actions: number;
  erased: number;
  undoneWith: number;
  captured: number;
  noInverse: string[];
}

interface Image {
  ord: string;
  id: string;
  location: string | null;
  nested: boolean;
  old_row: string | null;
  new_row: string | null;
  omitted: Row | null;
}

export interface Place {
  tx: string;
  step: number;
}

/** Which of the chosen actions' row changes to take: those between two places, or all that can be planned as things stand. */
export interface Stretch {
  after?: Place;
  before?: Place;
  plannableOnly?: boolean;
}

export async function chooseActions(client: pg.Client, request: UndoRequest, policy: TriggerPolicy): Promise<Choice> {
  const redo = request.direction === "redo";
  const tx = request.action === undefined ? null : (transactionOf(request.action) ?? -1);
  const chosen = await rowOf<Chosen>(
    client,
    "undo/choose-actions",
    redo,
    request.runs,
    tx,
    request.since ?? "-infinity",
    request.until ?? "infinity",
    request.selection !== undefined,
  );
  if (redo && chosen.undoneWith > 0) {
    throw new Refused(
      `nothing was changed: it was undone in one step with ${chosen.undoneWith} other actions, so redo their whole run`,
    );
  }
  // A selection leaves the rest of an action as it is in any case.
  const obstacles = request.selection ? [] : chosen.noInverse.map((reason) => obstacle("no-inverse", reason));
  if (chosen.erased > 0) {
    obstacles.push(
      obstacle(
        "images-gone",
        `the images of ${chosen.erased} of the actions have expired or were forgotten, so those can no longer be taken back`,
      ),
    );
  }
  const missing = sum(Object.values(request.captured ?? {})) - chosen.captured;
  if (missing > 0) obstacles.push(obstacle("record-lost", `this database has no record of ${missing} of the actions`));
  const made = request.selection ? [] : await rowsOf<TableRule>(client, "undo/made-tables");
  const withMade = { ...policy, tables: () => [...policy.tables(), ...made] };
  return { client, request, policy: withMade, actions: chosen.actions, obstacles };
}

interface Source {
  layout: string | null;
  rows: number;
  onlyLogged: boolean;
  isRemainder: boolean;
}

/** Finds the live table for each layout that the actions used. Adds to `obstacles`. */
async function findTargets(
  { client, request, obstacles, layouts: only }: Choice,
  { after, before, plannableOnly = false }: Stretch,
): Promise<Pick<Undo, "targets" | "unselected" | "lostLogs" | "isRemainder">> {
  const bounds = [after?.tx, after?.step, before?.tx, before?.step, plannableOnly];
  const sources = await rowsOf<Source>(client, "undo/list-sources", ...bounds, only);
  const used = new Map(sources.map((source) => [source.layout, source]));
  const layouts = await loadLayouts(
    client,
    [...used.keys()].filter((id) => id !== null),
  );
  if (layouts.length < used.size && !request.selection)
    obstacles.push(obstacle("table-lost", "nothing records the columns of a table that was written"));

  const found = new Map<number, Target>();
  const [selected, lostTables] = [new Set<number>(), new Set<number>()];
  const lostLogs: string[] = [];
  const isSelected = (layout: Layout) => request.selection?.tables?.some((name) => answersTo(layout, name)) ?? true;
  function lose(layout: Layout, { lost }: Lost): void {
    if (!request.exact && used.get(layout.id)?.onlyLogged) lostLogs.push(layout.id);
    else if (isSelected(layout) && !obstacles.some(({ table }) => table === layout.name))
      obstacles.push(obstacle("table-lost", lost, layout.name));
  }
  for (const layout of layouts) {
    const oid = findTable(layout);
    if (typeof oid !== "number") {
      lose(layout, oid);
      continue;
    }
    const target: Target = found.get(oid) ?? {
      ...(await loadLiveTable(client, oid)),
      rows: 0,
      keyed: false,
      lacksValues: false,
      layouts: new Map(),
      unfilled: [],
    };
    found.set(oid, target);
    if (isSelected(layout)) selected.add(oid);
    const map = mapColumns(layout, target);
    const translation = "lost" in map ? map : new Translation(layout, target, map);
    const lost = "lost" in translation ? translation : translation.obstacle;
    if (lost) {
      lose(layout, lost);
      lostTables.add(oid);
    }
    if ("lost" in translation) continue;
    target.layouts.set(layout.id, translation);
    target.rows += used.get(layout.id)?.rows ?? 0;
  }
  const tables = [...found.values()].filter(({ oid }) => !lostTables.has(oid)).toSorted((a, b) => a.oid - b.oid);
  return {
    targets: tables.filter(({ oid }) => selected.has(oid)),
    unselected: tables.filter(({ oid }) => !selected.has(oid)),
    lostLogs,
    isRemainder: sources.some(({ isRemainder }) => isRemainder),
  };
}

async function translateImages(client: pg.Client, target: Target, translation: Translation): Promise<void> {
  const { layout } = translation;
  const convert = (text: string | null): string | null => {
    if (text === null) return null;
    const row = parseRow(text);
    // Left as it is, so that the server rejects it and the table is reported.
    return row.length === layout.columns.length ? formatRow(translation.apply(row)) : "";
  };
  for await (const images of batchesOf<Image>(client, "undo/images-to-translate", layout.id)) {
    const column = <Value>(pick: (image: Image) => Value): Value[] => images.map(pick);
    await run(
      client,
      "undo/save-translated",
      target.oid,
      column(({ ord }) => ord),
      column(({ location }) => location),
      column(({ nested }) => nested),
      column(({ old_row }) => convert(old_row)),
      column(({ new_row }) => convert(new_row)),
      column(({ id }) => id),
      column(({ omitted }) => omitted && JSON.stringify(translation.moveOmitted(omitted))),
    );
  }
}

async function translateTable(client: pg.Client, target: Target): Promise<void> {
  const added = new Set<string>();
  for (const translation of target.layouts.values()) {
    const { map } = translation;
    if (!translation.isNeedless) await translateImages(client, target, translation);
    for (const [index, column] of target.columns.entries()) if (map[index] === undefined) added.add(column.name);
  }
  target.unfilled = target.columns
    .filter(({ name, filler }) => added.has(name) && !filler.known)
    .map(({ name }) => name);
}

async function gatherSteps(client: pg.Client, target: Target): Promise<void> {
  ({ lacksValues: target.lacksValues } = await rowOf<Target>(client, "undo/fill-images", target.oid));
  const hasKey = target.key.length > 0 && !target.key.some((name) => target.unfilled.includes(name));
  target.keyed = hasKey && (await call<boolean>(client, "gather_steps", target.oid));
}

function progressOf({ onProgress }: UndoRequest, targets: Target[]): Undo["advance"] {
  const perPhase = targets.reduce((sum, { rows }) => sum + rows, 0);
  const done = new Map<string, number>();
  return (phase, rows) => {
    done.set(phase, Math.min(perPhase, (done.get(phase) ?? 0) + rows));
    onProgress?.({
      phase,
      done: [...done.values()].reduce((sum, part) => sum + part),
      total: perPhase * PHASES.length,
    });
  };
}

/** Does the work for each table, and leaves out those whose images it cannot read. */
async function withEachTable(undo: Undo, work: (client: pg.Client, target: Target) => Promise<void>): Promise<Undo> {
  const { client } = undo;
  const obstacles = [...undo.obstacles];
  const targets: Target[] = [];
  for (const target of undo.targets) {
    const failure = await attempt(client, () => work(client, target));
    if (!(failure instanceof pg.DatabaseError)) targets.push(target);
    else if (!isAboutData(failure)) throw failure;
    else if (failure.code === NOT_PERMITTED) obstacles.push(obstacle("rejected", failure.message, target.name));
    else obstacles.push(obstacle("table-lost", `its images no longer fit it: ${failure.message}`, target.name));
  }
  return { ...undo, targets, obstacles };
}

/** Finds the tables that the images belong to, and the rules for each. */
export async function locate(choice: Choice, stretch: Stretch = {}): Promise<Undo> {
  const { client, request } = choice;
  const own = { ...choice, obstacles: [...choice.obstacles] };
  const found = await findTargets(own, stretch);
  const placed = [...found.targets, ...found.unselected].flatMap((target) =>
    [...target.layouts.values()].map(({ layout, isNeedless }) => ({
      layout: layout.id,
      relation: target.oid,
      translated: !isNeedless,
    })),
  );
  await run(client, "undo/place-sources", JSON.stringify(placed));
  await client.query("analyze belay_source");
  const undo = {
    ...own,
    ...found,
    notes: new Set<string>(),
    keptColumns: new Map(),
    rules: {},
    triggers: [],
    advance: progressOf(request, found.targets),
  };
  return decideRules(await withEachTable(undo, translateTable));
}

export async function readImages(located: Undo): Promise<Undo> {
  const undo = await withEachTable(located, async (client, target) => {
    located.advance("reading images", 0);
    await gatherSteps(client, target);
    located.advance("reading images", target.rows);
  });
  await undo.client.query("analyze belay_step");
  return undo;
}

/** The first half of an undo, which needs only the images and so holds no lock on the user's rows. */
export const gather = async (choice: Choice, stretch?: Stretch): Promise<Undo> =>
  readImages(await locate(choice, stretch));
