import { useRef, useState } from "preact/hooks";
import { counted } from "../../../../base/text.ts";
import { type Answers, useAnswer } from "../api.ts";
import { Card, Empty, Heading, Loaded } from "../parts/frame.tsx";
import { Timeline } from "../parts/lists.tsx";
import { Decide, Sign } from "../parts/sign.tsx";
import { Badge, RunLink, Time } from "../parts/words.tsx";
import { edgeOf, type Place } from "../place.ts";

type Request = Answers["capabilities"]["requests"][number];

const keyOf = ({ run, name }: Request) => `${run} ${name}`;

/** The agent can replace its request at any moment, so the terms that a person is reading change only when they say so. */
function Asked({ latest }: { latest: Request }) {
  const [shown, show] = useState(latest);
  const { run, runName, name, reason, scope, uses, minutes, at, words } = shown;
  return (
    <Card
      title={
        <>
          <RunLink id={run} name={runName} /> asks for {name}
        </>
      }
      aside={<Time at={at} />}
    >
      <div class="body">
        <p>
          The agent says:{" "}
          <q>
            <bdi>{reason}</bdi>
          </q>
        </p>
        <p>
          {counted(uses, "use")} within {counted(minutes, "minute")}
          {scope.length > 0 && (
            <>
              , on <code>{scope.join(" ")}</code>
            </>
          )}
          . What it does cannot be undone.
        </p>
        {scope.length === 0 && <p class="notice warn">It names no scope, so this would allow any.</p>}
      </div>
      <footer>
        {latest.words === words ? (
          <Decide commands={[words]}>
            <Sign act="grant" request={{ run, name, words, minutes }} look="primary">
              Grant
            </Sign>
          </Decide>
        ) : (
          <>
            <p class="notice warn" role="alert">
              The agent has changed its request since.
            </p>
            <button onClick={() => show(latest)}>Show the new terms</button>
          </>
        )}
      </footer>
    </Card>
  );
}

/** In the order in which they appeared here, so that none moves into another's place. */
function Requests({ requests }: { requests: Request[] }) {
  const seen = useRef<string[]>([]);
  const open = new Map(requests.map((request) => [keyOf(request), request]));
  seen.current = [...new Set([...seen.current, ...open.keys()])].filter((key) => open.has(key));
  const rank = (request: Request) => seen.current.indexOf(keyOf(request));
  return (
    <>
      {requests
        .toSorted((a, b) => rank(a) - rank(b))
        .map((request) => (
          <Asked key={keyOf(request)} latest={request} />
        ))}
    </>
  );
}

const Authority = ({ names, grants, requests }: Answers["capabilities"]) => (
  <>
    <Requests requests={requests} />
    <Card title="Grants">
      {grants.length === 0 && <Empty>No grant is in force.</Empty>}
      <ul class="items">
        {grants.map(({ id, name, run, runName, role, scope, uses, used, expiresAt, state }) => (
          <li key={id}>
            <div>
              <b>{name}</b> for {run ? <RunLink id={run} name={runName} /> : `role ${role}`}{" "}
              <code class="muted">{id}</code>
              <p class="muted">
                On <code>{scope?.join(" ") ?? "anything"}</code> until <Time at={expiresAt} />. Used{" "}
                {counted(used, "time")}
                {uses !== null && `, of ${uses} for each run`}.
              </p>
            </div>
            <Badge word={state} tone={state === "in force" ? "warn" : "plain"} />
          </li>
        ))}
      </ul>
      <footer class="facts">
        Can be granted:{" "}
        {names.map((name) => (
          <code key={name} class="badge plain">
            {name}
          </code>
        ))}
      </footer>
    </Card>
  </>
);

export const Capabilities = ({ place }: { place: Place }) => (
  <>
    <Heading title="Capabilities">Who may do what cannot be undone, and what has been done.</Heading>
    <Loaded reading={useAnswer("capabilities", {})}>{Authority}</Loaded>
    <Card title="Irreversible actions" aside="All that went ahead without a promise of undo">
      <Loaded reading={useAnswer("irreversible", { before: edgeOf(place.before) })}>
        {(page) => <Timeline page={page} place={place} none="Every action so far scored in the automatic band." />}
      </Loaded>
    </Card>
  </>
);
