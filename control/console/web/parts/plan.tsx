// What an undo would do, or did.
import { counted } from "../../../../base/text.ts";
import type { UndoPlan } from "../../../../capture/undo-plan.ts";
import { revertSections } from "../../../../recovery/revert-words.ts";
import type { Leftovers } from "../../../../recovery/undo-options.ts";
import { useAnswer } from "../api.ts";
import { hrefOf } from "../place.ts";
import { Clash, MOST_LISTED } from "./conflicts.tsx";
import { RowDiff } from "./diff.tsx";
import { Card, Lines, Loaded, Section } from "./frame.tsx";

const countsOf = (counts: Record<string, number>) =>
  Object.entries(counts)
    .flatMap(([verb, count]) => (count > 0 ? `${verb} ${count.toLocaleString("en")}` : []))
    .join(", ") || "nothing";

const changeLines = ({ tables, places = [] }: UndoPlan) => [
  ...tables.map(
    ({ table, inserted: insert, updated: update, deleted }) =>
      `${table}: ${countsOf({ insert, update, delete: deleted })}`,
  ),
  ...places.map(
    ({ place, noun, restored: restore, replaced: replace, removed: remove }) =>
      `${place} (${noun}s): ${countsOf({ restore, replace, remove })}`,
  ),
];

export function PlanDetails({ plan, applied = false }: { plan: UndoPlan & Leftovers; applied?: boolean }) {
  const { blocked, actions, irreversible, schema, notes, threats = [], sample } = plan;
  // A blocked plan's other rows were not checked against what the conflicts leave.
  const isChecked = !blocked && actions > 0;
  return (
    <>
      {irreversible.length > 0 && (
        <Section title={`What ${counted(irreversible.length, "action")} did cannot be taken back, and stays`}>
          <Lines
            lines={irreversible.slice(0, MOST_LISTED).map(({ action, reasons }) => `${action}: ${reasons.join("; ")}`)}
          />
        </Section>
      )}
      {isChecked && (
        <Section title={applied ? "What it changed" : "What it would change"}>
          <Lines lines={[...changeLines(plan), ...notes, ...threats]} />
          {schema.length > 0 && <pre>{schema.join("\n")}</pre>}
        </Section>
      )}
      {isChecked && sample.length > 0 && (
        <Section title="A sample">
          <RowDiff rows={sample} />
        </Section>
      )}
      {isChecked &&
        revertSections(plan, applied).map(({ heading, lines }) => (
          <Section key={heading} title={heading}>
            <Lines lines={lines} />
          </Section>
        ))}
    </>
  );
}

export const Left = ({ plan: { conflicts, conflictCount } }: { plan: UndoPlan }) => (
  <>
    {conflicts.slice(0, MOST_LISTED).map((conflict, at) => (
      <Clash key={at} conflict={conflict} />
    ))}
    {conflictCount > MOST_LISTED && <p class="muted">… and {counted(conflictCount - MOST_LISTED, "more conflict")}</p>}
  </>
);

/** For a run of which an undo took back only part. Only a plan that skips lists the rows that stay with a conflict. */
export const WhatIsLeft = ({ run, partly }: { run: string; partly: number }) => (
  <Card
    title={`${counted(partly, "action")} ${partly === 1 ? "is" : "are"} only partly undone`}
    aside={<a href={hrefOf({ run, tab: "undo" })}>Undo the rest</a>}
  >
    <div class="body">
      <Loaded reading={useAnswer("plan", { id: run, onConflict: "skip" }, partly)}>
        {(plan) =>
          plan.conflictCount > 0 ? (
            <Section title="What was left, and why">
              <Left plan={plan} />
            </Section>
          ) : (
            <Section title="Nothing stands in the way of the rest, which would">
              <Lines lines={changeLines(plan)} />
            </Section>
          )
        }
      </Loaded>
    </div>
  </Card>
);
