import { directRowsFirst } from "../../../../recovery/direct-first.ts";
import { type Answers, useAnswer } from "../api.ts";
import { ApproveOrDeny, Decision } from "../parts/decision.tsx";
import { RowDiff } from "../parts/diff.tsx";
import { Card, Empty, Heading, Lines, Loaded, Pager, Section } from "../parts/frame.tsx";
import { EntryMark } from "../parts/lists.tsx";
import { Findings } from "../parts/proof.tsx";
import { Badge, Command, RunLink, Score, Time } from "../parts/words.tsx";
import { edgeOf, hrefOf, type Place } from "../place.ts";

type Approval = Answers["approval"];

const Sent = ({ statements, rows, database }: NonNullable<Approval["preview"]>) => (
  <>
    <Section title="The agent sent">
      {database && (
        <p class="muted">
          To <code>{database}</code>
        </p>
      )}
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

function Held(approval: Approval) {
  const { id, run, runName, requestedAt, action, preview, next, state, proofDigest } = approval;
  return (
    <Card
      title={
        <>
          <Badge word={state} /> <RunLink id={run} name={runName} /> <code>{id}</code>
        </>
      }
      aside={
        <>
          <Score {...action} /> <Time at={requestedAt} />
        </>
      }
    >
      <div class="body halves">
        <div>{preview && <Sent {...preview} rows={directRowsFirst(preview.rows, action.effects)} />}</div>
        <div>
          {preview?.resumes && (
            <p class="notice warn">It was sent, and its answer was lost. Signing executes nothing.</p>
          )}
          {action.band !== "automatic" && <p class="notice bad">Belay cannot promise to undo it.</p>}
          <Findings action={action} />
        </div>
      </div>
      <footer tabIndex={-1}>
        <Decision decision={approval} />
        {next.by === "person" && next.step !== "approve" && (
          <>
            <p>{next.text}</p>
            {next.command && <Command words={next.command} />}
          </>
        )}
        <ApproveOrDeny approval={approval} digest={proofDigest} />
        <small>
          Digest <code>{proofDigest.slice(0, 12)}</code>
        </small>
      </footer>
    </Card>
  );
}

const One = ({ id }: { id: string }) => (
  <>
    <Heading title="Approval">
      <a href={hrefOf({ page: "approvals" })}>All that are held</a>
    </Heading>
    <Loaded reading={useAnswer("approval", { id })}>{(approval) => <Held {...approval} />}</Loaded>
  </>
);

/** One that is decided leaves the list and moves the next under the finger, so the list only leads to each. */
const All = ({ place }: { place: Place }) => (
  <>
    <Heading title="Approvals">Held until a person signs.</Heading>
    <section class="card timeline">
      <Loaded reading={useAnswer("approvals", { before: edgeOf(place.before) })}>
        {({ items, older }) => (
          <>
            <Pager place={place} older={older} />
            {items.length === 0 && <Empty>Nothing is held for approval.</Empty>}
            {items.map(({ id, requestedAt, runName, action, state, text }) => (
              <a key={id} class="row" href={hrefOf({ approval: id })}>
                <Time at={requestedAt} />
                <EntryMark entry={action.entry} />
                <span class="name">
                  <code>{text}</code>
                  <small>
                    <bdi class="who">{runName}</bdi>
                    {action.grounds[0]}
                  </small>
                </span>
                <span class="wide">
                  <Score {...action} />
                </span>
                <span class="state">
                  <Badge word={state} />
                </span>
              </a>
            ))}
          </>
        )}
      </Loaded>
    </section>
  </>
);

export const Approvals = ({ place }: { place: Place }) =>
  place.approval ? <One id={place.approval} /> : <All place={place} />;
