import { useState } from "preact/hooks";
import { counted } from "../../../../base/text.ts";
import type { TableImpact } from "../../../../recovery/impact.ts";
import { type Answers, useAnswer } from "../api.ts";
import { RowDiff } from "./diff.tsx";
import { Card, Lines, Loaded, Section } from "./frame.tsx";
import { type Scope, ScopeForm } from "./scope.tsx";
import { Command, Time } from "./words.tsx";

const Tables = ({ title, tables, none }: { title: string; tables: TableImpact[]; none: string }) => (
  <Section title={title}>
    {tables.length === 0 && <p class="muted">{none}</p>}
    {tables.map(({ table, rows, overlapping, sample }) => (
      <div key={table}>
        <p>
          <b>{counted(rows, "row")}</b> of {table}
          {!!overlapping && `, ${overlapping} from transactions that were open as the damage began or ended`}
        </p>
        <RowDiff rows={sample} />
      </div>
    ))}
  </Section>
);

function Found({ since, until, edited, referencing, unsure, announced, unseen }: Answers["impact"]) {
  if (since === null) return <p class="notice">No change was found that matches.</p>;
  const isPartial = unseen.some((gap) => gap.includes("could not be read"));
  const none = isPartial ? "Unknown, since not all tables could be read." : "None found.";
  return (
    <>
      <p class={`notice ${until ? "plain" : "warn"}`}>
        The damage began at <Time at={since} />
        {until ? (
          <>
            , and stood until <Time at={until} />.
          </>
        ) : (
          ", and has not been undone in full."
        )}
      </p>
      <Tables title="Damaged rows that others edited" tables={edited} none={none} />
      <Tables title="Rows that others wrote, and that refer to a damaged row" tables={referencing} none={none} />
      {unsure.length > 0 && (
        <Tables title="Rows that refer to one, and may have been written meanwhile" tables={unsure} none={none} />
      )}
      {announced.length > 0 && (
        <Section title="Announced">
          <Lines lines={announced.map(({ to, count }) => `${to}: ${count.toLocaleString("en")}`)} />
        </Section>
      )}
      <Section title="Belay cannot see">
        <Lines lines={unseen} />
      </Section>
    </>
  );
}

export function Impact({ id }: { id: string }) {
  const [scope, setScope] = useState<Scope>({});
  const [round, setRound] = useState(0);
  return (
    <>
      <ScopeForm onScope={setScope} />
      <Card
        title={
          <>
            What happened because of <code>{id}</code>
          </>
        }
        aside={<button onClick={() => setRound(round + 1)}>Look again</button>}
      >
        <div class="body">
          <Loaded reading={useAnswer("impact", { id, ...scope }, round)}>{Found}</Loaded>
        </div>
        <footer>
          <p>For every row, in a file:</p>
          <Command words={`impact ${id} --csv impact.csv`} />
        </footer>
      </Card>
    </>
  );
}
