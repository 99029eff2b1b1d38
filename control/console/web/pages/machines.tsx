import { type Answers, useAnswer } from "../api.ts";
import { Card, Empty, Heading, Loaded, Section } from "../parts/frame.tsx";
import { Badge, Command, RunLink, Time } from "../parts/words.tsx";
import { hrefOf, type Place } from "../place.ts";

function Operation({ operation, place }: { operation: Answers["machines"]["items"][number]; place: Place }) {
  const { id, run, machine, state, states, steps, finding, contained, closedAt, openedAt, next } = operation;
  const visited = new Set(steps.flatMap(({ from, to }) => [from, to]));
  return (
    <Card
      title={
        <>
          <a href={hrefOf({ ...place, action: id })}>{id}</a> <Badge word={finding} />{" "}
          {contained && <Badge word="contained" />}
        </>
      }
      aside={
        <>
          <RunLink id={run} /> {closedAt ? "settled at" : "in doubt since"} <Time at={closedAt ?? openedAt} />
        </>
      }
    >
      <div class="body">
        {machine.name && (
          <Section title={`Machine ${machine.name} ${machine.version}`}>
            <ul class="states">
              {states.map((name) => (
                <li
                  key={name}
                  class={visited.has(name) ? "visited" : undefined}
                  aria-current={name === state ? "step" : undefined}
                >
                  {name}
                </li>
              ))}
            </ul>
          </Section>
        )}
        <table class="listing">
          <tbody>
            {steps.map(({ at, name, to, result, evidence, notes }, index) => (
              <tr key={index}>
                <td>
                  <Time at={at} />
                </td>
                <td>
                  <code>{name}</code>
                </td>
                <td>{to ? `→ ${to}` : (result ?? "no change")}</td>
                <td class="muted">{[evidence, ...notes].filter(Boolean).join("; ")}</td>
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      {next && (
        <footer>
          <p>{next.text}</p>
          {next.words && (next.choices ?? [""]).map((choice) => <Command key={choice} words={next.words + choice} />)}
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
    <Loaded reading={useAnswer("machines")}>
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
