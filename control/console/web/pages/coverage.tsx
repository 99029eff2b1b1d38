import { useContext, useState } from "preact/hooks";
import { type Answers, useAnswer } from "../api.ts";
import { Card, Heading, Lines, Loaded } from "../parts/frame.tsx";
import { Command, Mark, Status, type Tone } from "../parts/words.tsx";

const Checks = ({ title, tone, findings }: { title: string; tone: Tone; findings: Answers["coverage"] }) =>
  findings.length === 0 ? null : (
    <Card title={title}>
      <ul class="checks body">
        {findings.map(({ check, message, mend }) => (
          <li key={check + message}>
            <Mark tone={tone} label={title} />
            <b>{check}</b>
            <div>
              {message}
              {mend && <pre>{mend}</pre>}
            </div>
          </li>
        ))}
      </ul>
    </Card>
  );

export function Coverage() {
  const [round, setRound] = useState(0);
  const status = useContext(Status);
  const beyond = [
    "Whatever an agent reaches with credentials that Belay did not give it.",
    "Shell commands and tool calls that pass through neither the hook nor the MCP proxy.",
    "What an agent has read, or sent elsewhere.",
    ...(status?.phase === "serving" && status.databases.length === 0
      ? ["Postgres: this gateway has no database."]
      : []),
    ...(status?.phase === "serving" && !status.vault ? ["Objects: this gateway has no store."] : []),
  ];
  return (
    <>
      <Heading title="Coverage">
        What is and is not protected. <button onClick={() => setRound(round + 1)}>Check again</button>
      </Heading>
      <Loaded
        reading={useAnswer("coverage", {}, JSON.stringify([round, status?.phase, status?.fence, status?.freeze]))}
      >
        {(findings) => (
          <>
            <Checks title="Gaps" tone="bad" findings={findings.filter(({ ok }) => !ok)} />
            <Checks title="Could be stronger" tone="warn" findings={findings.filter(({ ok, mend }) => ok && mend)} />
            <Checks title="In order" tone="good" findings={findings.filter(({ ok, mend }) => ok && !mend)} />
          </>
        )}
      </Loaded>
      <Card title="Not covered">
        <div class="body">
          <Lines lines={beyond} />
        </div>
        <footer>
          <p>To check the hooks too, and to try the object store with a write:</p>
          <Command words="doctor" />
        </footer>
      </Card>
    </>
  );
}
