import { type Answers, useAnswer } from "../api.ts";
import { Card, Empty, Heading, Loaded } from "../parts/frame.tsx";
import { Timeline } from "../parts/lists.tsx";
import { Command, RunLink, Time } from "../parts/words.tsx";
import type { Place } from "../place.ts";

const Authority = ({ names, grants, requests }: Answers["capabilities"]) => (
  <>
    {requests.map(({ run, name, reason, scope, at, words }) => (
      <Card
        key={run + name}
        title={
          <>
            <RunLink id={run} /> asks for {name}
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
          {scope.length === 0 && <p class="notice warn">It names no scope, so this would allow any.</p>}
        </div>
        <footer>
          <p>To grant it:</p>
          <Command words={words} />
        </footer>
      </Card>
    ))}
    <Card title="Grants in force">
      {grants.length === 0 ? (
        <Empty>No grant is in force.</Empty>
      ) : (
        <div class="scroll">
          <table class="listing">
            <thead>
              <tr>
                {["Capability", "Holder", "Scope", "Uses per run", "Used", "Until", "Grant"].map((label) => (
                  <th key={label}>{label}</th>
                ))}
              </tr>
            </thead>
            <tbody>
              {grants.map(({ id, name, run, role, scope, uses, used, expiresAt }) => (
                <tr key={id}>
                  <td>
                    <b>{name}</b>
                  </td>
                  <td>{run ? <RunLink id={run} /> : `role ${role}`}</td>
                  <td>
                    <code>{scope?.join(" ") ?? "any"}</code>
                  </td>
                  <td>{uses ?? "any"}</td>
                  <td>{used}</td>
                  <td>
                    <Time at={expiresAt} />
                  </td>
                  <td>
                    <code>{id}</code>
                  </td>
                </tr>
              ))}
            </tbody>
          </table>
        </div>
      )}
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
    <Loaded reading={useAnswer("capabilities")}>{Authority}</Loaded>
    <Card title="Irreversible actions" aside="All that went ahead without a promise of undo">
      <Loaded reading={useAnswer("irreversible", { before: place.before })}>
        {(page) => <Timeline page={page} place={place} none="Every action so far scored in the automatic band." />}
      </Loaded>
    </Card>
  </>
);
