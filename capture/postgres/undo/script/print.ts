// An undo as a script for psql. The routines that it calls are in 86-script.sql.
import type pg from "pg";
import { Refused } from "../../../../base/errors.ts";
import { counted } from "../../../../base/text.ts";
import type { UndoPlan, UndoRequest } from "../../../undo-plan.ts";
import { parseRow } from "../../images/row-text.ts";
import { batchesOf, queryText, rowOf, rowsOf, setLocal } from "../../query.ts";
import { inPreview, previewChoice } from "../preview.ts";
import { mutedTriggers } from "../rules.ts";
import type { TriggerPolicy } from "../trigger-policy.ts";
import { mayLeaveSome, oidsOf, type Target, type Undo } from "../workspace.ts";
import { listChanges } from "./changes.ts";
import { comment, literal } from "./text.ts";

type Write = (text: string) => Promise<void>;
type Facts = Record<"database" | "version" | "agents" | "actions" | "tables", string>;

const BOOKKEEPING = ["belay_action", "belay_source", "belay_settled", "belay_left"];

const json = (value: unknown): string => literal(JSON.stringify(value));

const routineCall = (routine: string, values: Record<string, string | number | boolean>): string =>
  `select belay.${routine}(${Object.entries(values)
    .map(([name, value]) => `\n  ${name} => ${value}`)
    .join(",")});\n`;

async function writeBookkeeping(client: pg.Client, write: Write): Promise<void> {
  await write(`\n${comment("Belay's own bookkeeping: which actions this takes back, and what it leaves of them.")}`);
  const tables = [...BOOKKEEPING, "belay_plan"];
  for (const { statement } of await rowsOf<{ statement: string }>(client, "undo/script/define-tables", tables))
    await write(`${statement}\n`);
  for (const table of BOOKKEEPING) {
    for await (const rows of batchesOf<{ row: string }>(client, "undo/script/bookkeeping", table)) {
      const values = rows.map(({ row }) => `  (${parseRow(row).map(literal).join(", ")})`);
      await write(`insert into pg_temp.${table} values\n${values.join(",\n")};\n`);
    }
  }
}

async function writeScript(undo: Undo, moving: Target[], write: Write): Promise<void> {
  const { client, request, policy, rules } = undo;
  const tables = oidsOf([...undo.targets, ...undo.unselected]);
  const facts = await rowOf<Facts>(client, "undo/script/facts", tables);
  await write(`${queryText("undo/script/opening")}\n`);
  await write(
    routineCall("begin_script", {
      database: literal(facts.database),
      version: literal(facts.version),
      agents: literal(facts.agents),
    }),
  );

  let listed = 0;
  for (const target of moving) listed += await listChanges(undo, target, write);
  await writeBookkeeping(client, write);

  const unfilled = moving.filter((target) => target.unfilled.length > 0).map((target) => [target.oid, target.unfilled]);
  const finish = routineCall("finish_script", {
    run: literal(request.runs[0] ?? null),
    redo: request.direction === "redo",
    may_leave: mayLeaveSome(undo),
    listed_rows: listed,
    actions_digest: literal(facts.actions),
    tables: literal(`{${tables.join(",")}}`),
    tables_digest: literal(facts.tables),
    rules: json(rules),
    policy: json(policy.tables()),
    muted: json(mutedTriggers(undo).map(({ relation, disable, enable }) => ({ relation, disable, enable }))),
    unfilled: json(Object.fromEntries(unfilled)),
  });
  const purpose = "Only this takes locks and writes. It checks every row first, and records what it did.";
  await write(`\n${comment(purpose)}${finish}commit;\n`);
}

/** Plans as a dry run does. It writes nothing if the plan is blocked or empty. */
export function scriptUndo(
  client: pg.Client,
  request: UndoRequest,
  policy: TriggerPolicy,
  write: Write,
): Promise<UndoPlan> {
  return inPreview(client, request, policy, async (choice, steps) => {
    // The way back from such an undo is worked out between its statements, by code that is not in the database.
    if (steps.length > 0 && !request.selection) {
      const narrower =
        request.direction === "undo"
          ? "Name a single action, or narrow it with --since, --until or --table, to print the rows alone; or leave"
          : "Leave";
      throw new Refused(
        `No script was printed: it would have to take back ${counted(steps.length, "change")} of schema, and a script holds only rows. ` +
          `--dry-run shows the statements. ${narrower} out --print-sql.`,
      );
    }
    const { plan, undo, moving } = await previewChoice(choice, steps);
    if (plan.blocked || plan.actions === 0) return plan;
    if (!undo)
      throw new Refused(
        "No script was printed: a script is one transaction, and Postgres's lock table has no room for that many tables. " +
          "Narrow it with --since, --until or --table, or leave out --print-sql.",
      );
    // It has its tables by now, and must not start again once something is printed.
    await setLocal(client, { lock_timeout: 0 });
    await writeScript(undo, moving, write);
    return plan;
  });
}
