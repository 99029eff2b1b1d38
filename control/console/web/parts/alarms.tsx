import type { ComponentChildren } from "preact";
import type { Answers } from "../api.ts";
import { Command, RunLink, Time } from "./words.tsx";

const Alarm = ({ words, children }: { words: string; children: ComponentChildren }) => (
  <div class="alarm" role="alert">
    <p>{children}</p>
    <Command words={words} />
  </div>
);

export const Alarms = ({ status: { fence, freeze, countdowns } }: { status: Answers["status"] }) => (
  <>
    {fence && (
      <Alarm words="fence status">
        <b>Fenced.</b> Writes and undo are refused until a person reconciles: {fence.causes.join("; ")}.
      </Alarm>
    )}
    {freeze && (
      <Alarm words="thaw">
        <b>Frozen</b> since <Time at={freeze.at} />. No agent can write{freeze.reason && `: ${freeze.reason}`}.
      </Alarm>
    )}
    {countdowns.map(({ id, name, run, endsAt }) => (
      <Alarm key={id} words={`cancel ${id}`}>
        <b>{name}</b> of <RunLink id={run} /> starts at <Time at={endsAt} />, and cannot be undone.
      </Alarm>
    ))}
  </>
);
