import { type Answers, useAnswer } from "../api.ts";
import { Card, Empty, Heading, Loaded, Section } from "../parts/frame.tsx";
import { Badge, Command, RunLink, Time } from "../parts/words.tsx";
import { hrefOf, type Place } from "../place.ts";

function Operation({ operation, place }: { operation: Answers["machines"]["items"][number]; place: Place }) {
  const {
    id,
    run,
    runName,
    text,
    machine,
    stage,
    states,
    steps,
    outcome,
    approval,
    contained,
    closedAt,
    openedAt,
    next,
  } = operation;
  const visited = new Set(steps.flatMap(({ from, to }) => [from, to]));
  return (
    <Card
      title={
        <>
          <a href={hrefOf({ ...place, action: id })}>{id}</a> <Badge word={outcome} />{" "}
          {contained && <Badge word="contained" />}
        </>
      }
      aside={
        <>
          <RunLink id={run} name={runName} /> {closedAt ? "settled at" : "in doubt since"}{" "}
          <Time at={closedAt ?? openedAt} />
        </>
      }
    >
      <div class="body">
        {text && <pre>{text}</pre>}
        {machine.name && (
          <Section title={`Machine ${machine.name} ${machine.version}`}>
            <ul class="states">
              {[...new Set([...states, stage])].map((name) => (
                <li
                  key={name}
                  class={visited.has(name) ? "visited" : undefined}
                  aria-current={name === stage ? "step" : undefined}
                >
                  {name}
                </li>
              ))}
            </ul>
          </Section>
        )}
        <ul class="steps">
          {steps.map(({ at, name, to, result, evidence, notes }, index) => (
            <li key={index}>
              <Time at={at} /> <code>{name}</code> {to ? `→ ${to}` : (result ?? "no change")}{" "}
              <span class="muted">{[evidence, ...notes].filter(Boolean).join("; ")}</span>
            </li>
          ))}
        </ul>
      </div>
      {next && (
        <footer>
          <p>{next.text}</p>
          {approval ? (
            <a class="button primary" href={hrefOf({ approval })}>
              Decide on it
            </a>
          ) : (
            next.words && (next.choices ?? [""]).map((choice) => <Command key={choice} words={next.words + choice} />)
          )}
        </footer>
      )}
    </Card>
  );
}

export const Machines = ({ place }: { place: Place }) => (
  <>
    <Heading title="Recovery">
      Actions whose answer was lost, and the machines that find out what became of them.
    </Heading>
    <Loaded reading={useAnswer("machines", {})}>
      {({ items, total }) => (
        <>
          {total === 0 && (
            <div class="card">
              <Empty>No action is in doubt.</Empty>
            </div>
          )}
          {items.map((operation) => (
            <Operation key={operation.id} operation={operation} place={place} />
          ))}
          {total > items.length && <Empty>"belay machine status" lists all {total}.</Empty>}
        </>
      )}
    </Loaded>
  </>
);
