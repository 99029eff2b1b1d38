import { useState } from "preact/hooks";
import { counted, printable } from "../../../../base/text.ts";
import type { Conflict } from "../../../../capture/undo-plan.ts";
import { revertSections } from "../../../../recovery/revert-words.ts";
import { type Answers, useAnswer } from "../api.ts";
import { RowDiff, type Version, Versions } from "./diff.tsx";
import { Card, Lines, Loaded, Section } from "./frame.tsx";
import { Command } from "./words.tsx";

type Plan = Answers["preview"];

const MOST_LISTED = 50;

function Clash({ conflict: { table, key, reason, before, agent, current } }: { conflict: Conflict }) {
  const row = Object.entries(key ?? {})
    .map((pair) => printable(pair.join("=")))
    .join(", ");
  const title = table === null ? reason : `${table}${row && ` (${row})`}: ${reason}`;
  if (!before && !agent && !current) return <p class="notice bad">{title}</p>;
  const versions = Object.entries({ before, "agent left": agent, now: current }).map(([name, values]): Version => [
    values ? name : `${name}: none`,
    name === "now" ? "warn" : "plain",
    values ?? {},
  ]);
  return <Versions title={title} groups={[versions]} />;
}

function StatementPlan({ blocked, actions, conflictCount, irreversible }: Plan) {
  const stays =
    irreversible.length > 0
      ? ` What ${counted(irreversible.length, "action")} did cannot be taken back, and stays.`
      : "";
  if (blocked)
    return (
      <p class="notice bad">
        <b>Blocked by {counted(conflictCount, "conflict")}.</b> As things stand, the undo would change nothing.{stays}
      </p>
    );
  const verdict =
    actions === 0 ? "There is nothing to undo." : `It would take back ${counted(actions, "action")}, with no conflict.`;
  return (
    <p class={`notice ${stays ? "warn" : "good"}`}>
      <b>{verdict}</b>
      {stays}
    </p>
  );
}

const Changes = ({ tables, places = [], schema, notes, sample }: Plan) => (
  <>
    <Section title="What it would change">
      <Lines
        lines={[
          ...tables.map(
            ({ table, inserted, updated, deleted }) =>
              `${table}: insert ${inserted}, update ${updated}, delete ${deleted}`,
          ),
          ...places.map(
            ({ place, noun, restored, replaced, removed }) =>
              `${place} (${noun}s): restore ${restored}, replace ${replaced}, remove ${removed}`,
          ),
          ...notes,
        ]}
      />
      {schema.length > 0 && <pre>{schema.join("\n")}</pre>}
    </Section>
    {sample.length > 0 && (
      <Section title="A sample">
        <RowDiff rows={sample} />
      </Section>
    )}
  </>
);

function Preview({ id, plan }: { id: string; plan: Plan }) {
  const { blocked, actions, conflicts, conflictCount, irreversible } = plan;
  return (
    <>
      <StatementPlan {...plan} />
      {actions > 0 && (
        <Section
          title={blocked ? "To see what an undo that leaves the conflicts alone would do" : "To undo it, a person runs"}
        >
          <Command words={`undo ${id}${blocked ? " --on-conflict skip --dry-run" : ""}`} />
        </Section>
      )}
      {conflictCount > 0 && (
        <Section title={conflictCount > MOST_LISTED ? `The first ${MOST_LISTED} conflicts` : "Conflicts"}>
          {conflicts.slice(0, MOST_LISTED).map((conflict, at) => (
            <Clash key={at} conflict={conflict} />
          ))}
        </Section>
      )}
      {irreversible.length > 0 && (
        <Section title={irreversible.length > MOST_LISTED ? `The first ${MOST_LISTED} that stay` : "What stays"}>
          <Lines
            lines={irreversible.slice(0, MOST_LISTED).map(({ action, reasons }) => `${action}: ${reasons.join("; ")}`)}
          />
        </Section>
      )}
      {/* A blocked plan's other rows were not checked against what the conflicts leave. */}
      {!blocked && actions > 0 && <Changes {...plan} />}
      {revertSections(plan, false).map(({ heading, lines }) => (
        <Section key={heading} title={heading}>
          <Lines lines={lines} />
        </Section>
      ))}
    </>
  );
}

/** Planning reads every row that was touched, so it is done on request and not every second. */
export function UndoPreview({ id }: { id: string }) {
  const [round, setRound] = useState(0);
  return (
    <Card
      title={
        <>
          Undo of <code>{id}</code>
        </>
      }
      aside={
        <>
          Not live <button onClick={() => setRound(round + 1)}>Plan again</button>
        </>
      }
    >
      <div class="body">
        <Planned key={round} id={id} />
      </div>
    </Card>
  );
}

const Planned = ({ id }: { id: string }) => (
  <Loaded reading={useAnswer("preview", { id }, id)}>{(plan) => <Preview id={id} plan={plan} />}</Loaded>
);
