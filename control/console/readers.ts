// All that the console can ask. None of it changes anything.
import type { RegistrationResponseJSON } from "@simplewebauthn/server";
import pLimit from "p-limit";
import { z } from "zod";
import { allowsPasskeys } from "../../base/console-link.ts";
import { furtherName } from "../../base/database-settings.ts";
import { UsageError } from "../../base/errors.ts";
import type { Diagnosis } from "../../capture/postgres/install/diagnosis.ts";
import type { ActionFilter } from "../../capture/resource.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { VERDICTS } from "../../policy/verdict.ts";
import { withState } from "../../recovery/action-state.ts";
import { consequenceGraph } from "../../recovery/graph.ts";
import { findImpact } from "../../recovery/impact.ts";
import { searchActions } from "../../recovery/search.ts";
import { planToSign } from "../../recovery/signed-undo.ts";
import { diagnoseEach, diagnoseHome, diagnoseMode, diagnosePolicy } from "../diagnoses.ts";
import { actionPage, ACTIONS_A_PAGE, labelOf, linesOf, overallStatus, runPage, runTree } from "./activity.ts";
import { approvalPage, approvalView, approvers, capabilities, latestManifests, operations } from "./decisions.ts";
import { passkeyOptions, publicKeyOf } from "./new-passkey.ts";
import type { ConsoleParts } from "./parts.ts";
import { filled, id, time, undoOptionsOf, undoQuestion } from "./questions.ts";

export interface Reader<Question extends z.ZodType = z.ZodType, Answer = unknown> {
  question: Question;
  read(this: void, parts: ConsoleParts, question: z.output<Question>): Promise<Answer>;
}

const reader = <Question extends z.ZodType, Answer>(question: Question, read: Reader<Question, Answer>["read"]) => ({
  question,
  read,
});

const MOST_ROWS = 200;
const GRAPHED_ACTIONS = 10;

/** These reach the protected database, whose connections the gateway needs too. */
const inTurn = pLimit(1);
/** A plan can take a minute, and nothing else should wait for it. */
const planInTurn = pLimit(1);

const nothing = z.object({});
const one = z.object({ id });
const page = z.object({ before: id.optional() });
const search = page.extend(
  z
    .object({ table: filled, key: filled, path: filled, text: filled, run: id, since: time, until: time })
    .extend({ verdict: z.enum(VERDICTS) })
    .partial().shape,
);

async function actionOf(ledger: Ledger, wanted: string) {
  const action = await ledger.action(wanted);
  if (action) return action;
  throw new UsageError(`There is no action ${wanted}.`);
}

async function coverage({ settings, ledger, serving, phase }: ConsoleParts): Promise<Diagnosis[]> {
  const examined =
    phase() === "serving"
      ? await diagnoseEach(serving().databases, (database) => database.diagnose())
      : [{ check: "database", ok: false, message: `It was not examined, since the gateway is ${phase()}.` }];
  const blocker = await ledger.fenceOrFreeze();
  return [
    ...(blocker ? [{ check: "writes", ok: false, message: `no agent can write: ${blocker}` }] : []),
    diagnoseMode(settings),
    diagnosePolicy(settings).diagnosis,
    diagnoseHome(settings),
    ...examined,
  ];
}

export const READERS = {
  status: reader(nothing, async ({ ledger, settings, serving, phase, command, publicUrl, keyId }) => {
    const served = phase() === "serving" ? serving() : undefined;
    const keys = await approvers(ledger);
    return {
      ...(await overallStatus(ledger)),
      phase: phase(),
      databases: served?.databases.map(({ name, databaseName }) => furtherName(name) ?? databaseName) ?? [],
      vault: served?.settings.s3?.vault,
      mode: settings.gate.mode,
      command,
      signedInAs: keys.find((key) => key.keyId === keyId)?.name,
      passkeys: {
        url: publicUrl.href,
        areAllowed: allowsPasskeys(publicUrl),
        enrolled: keys.filter(({ origin }) => origin === publicUrl.origin).length,
      },
    };
  }),

  runs: reader(page, ({ ledger }, { before }) => runPage(ledger, before)),

  run: reader(one, ({ ledger }, question) => runTree(ledger, question.id)),

  /** With no filter, all of them. */
  actions: reader(search, async ({ ledger, serving }, { before, ...filter }) => {
    const byKey = (asked: ActionFilter) => inTurn(() => serving().resources.findActions(asked));
    const { items, older } = await searchActions(ledger, byKey, filter, { limit: ACTIONS_A_PAGE, before });
    return { items: await linesOf(ledger, items), older };
  }),

  irreversible: reader(page, ({ ledger }, { before }) =>
    actionPage(ledger, ledger.consoleQueries.doubtfulActions, { limit: ACTIONS_A_PAGE, before }),
  ),

  action: reader(one, async ({ ledger }, question) => {
    const action = await withState(ledger, await actionOf(ledger, question.id));
    return { ...action, runName: await labelOf(ledger, action.run) };
  }),

  changes: reader(one, ({ ledger, serving }, question) =>
    inTurn(async () => {
      const [{ resources }, action] = [serving(), await actionOf(ledger, question.id)];
      const isKept = action.images === "kept";
      const rows = isKept ? await resources.rowsOf(action.id, MOST_ROWS + 1) : [];
      const schema = (isKept && (await resources.get(action.resource)?.schemaChangesOf?.(action.id))) || [];
      return { rows: rows.slice(0, MOST_ROWS), moreRows: rows.length > MOST_ROWS, schema };
    }),
  ),

  graph: reader(page.extend({ id }), ({ ledger }, { id: run, before }) =>
    consequenceGraph(ledger, run, { limit: GRAPHED_ACTIONS, before }),
  ),

  plan: reader(undoQuestion, (parts, question) =>
    planInTurn(() => planToSign(parts.ledger, parts.serving().resources, undoOptionsOf(parts, question))),
  ),

  impact: reader(undoQuestion, (parts, question) =>
    planInTurn(() => findImpact(parts.ledger, parts.serving().resources, undoOptionsOf(parts, question))),
  ),

  approvals: reader(page, ({ ledger }, { before }) => approvalPage(ledger, before)),

  approval: reader(one, ({ ledger }, question) => approvalView(ledger, question.id)),

  manifests: reader(nothing, ({ ledger }) => latestManifests(ledger)),

  capabilities: reader(nothing, ({ ledger, catalog }) => capabilities(ledger, catalog)),

  machines: reader(nothing, ({ ledger }) => operations(ledger)),

  coverage: reader(nothing, (parts) => inTurn(() => coverage(parts))),

  keys: reader(nothing, ({ ledger }) => approvers(ledger)),

  "passkey-options": reader(z.object({ name: filled }), (parts, { name }) => passkeyOptions(parts, name)),

  "public-key": reader(z.custom<RegistrationResponseJSON>(), publicKeyOf),
};

export type Questions = { [Name in keyof typeof READERS]: z.input<(typeof READERS)[Name]["question"]> };
export type Answers = { [Name in keyof typeof READERS]: Awaited<ReturnType<(typeof READERS)[Name]["read"]>> };
