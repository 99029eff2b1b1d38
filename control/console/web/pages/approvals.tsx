import { type Answers, useAnswer } from "../api.ts";
import { RowDiff } from "../parts/diff.tsx";
import { Card, Empty, Heading, Lines, Loaded, Pager, Section } from "../parts/frame.tsx";
import { Findings } from "../parts/proof.tsx";
import { Command, RunLink, Score, Time } from "../parts/words.tsx";
import type { Place } from "../place.ts";

type Approval = Answers["approvals"]["items"][number];

const Sent = ({ statements, rows, database }: NonNullable<Approval["preview"]>) => (
  <>
    <Section title={`The agent sent${database ? `, to database ${database}` : ""}`}>
      {statements.map(({ text, parameters, runs = [], rolledBack }, at) => (
        <div key={at}>
          <pre>{text}</pre>
          <Lines
            lines={[
              ...parameters.map((value, index) => `$${index + 1} = ${value === null ? "NULL" : JSON.stringify(value)}`),
              ...runs.map((sql) => `runs: ${sql}`),
              ...(rolledBack ? ["rolled back to a savepoint, so it will not be committed"] : []),
            ]}
          />
        </div>
      ))}
    </Section>
    {rows.length > 0 && (
      <Section title="A sample of what would change">
        <RowDiff rows={rows} />
      </Section>
    )}
  </>
);

const Held = ({ id, run, runName, requestedAt, action, preview, next, signed, needed, proofDigest }: Approval) => (
  <Card
    title={
      <>
        <RunLink id={run} name={runName} /> <code>{id}</code>
      </>
    }
    aside={
      <>
        <Score {...action} /> signed by {signed} of {needed} <Time at={requestedAt} />
      </>
    }
  >
    <div class="body halves">
      <div>{preview && <Sent {...preview} />}</div>
      <div>
        {action.band !== "automatic" && <p class="notice bad">Belay cannot promise to undo it.</p>}
        <Findings action={action} />
      </div>
    </div>
    <footer class="halves">
      <div>
        <p>
          {next.text} The approval's digest begins <code>{proofDigest.slice(0, 12)}</code>.
        </p>
        {next.command && <Command words={next.command} />}
      </div>
      <div>
        <p>To refuse it:</p>
        <Command words={`deny ${id}`} />
      </div>
    </footer>
  </Card>
);

export const Approvals = ({ place }: { place: Place }) => (
  <>
    <Heading title="Approvals">Held until a person signs in a terminal. The console has no key.</Heading>
    <Loaded reading={useAnswer("approvals", { before: place.before })}>
      {({ items, older }) => (
        <>
          {items.length === 0 && (
            <div class="card">
              <Empty>Nothing is held for approval.</Empty>
            </div>
          )}
          {items.map((approval) => (
            <Held key={approval.id} {...approval} />
          ))}
          <Pager place={place} older={older} />
        </>
      )}
    </Loaded>
  </>
);
