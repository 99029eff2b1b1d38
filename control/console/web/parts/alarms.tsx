import type { ComponentChildren } from "preact";
import type { Answers, Reading } from "../api.ts";
import { Sign, useCanSign } from "./sign.tsx";
import { Command, RunLink, Time } from "./words.tsx";

const Alarm = ({
  tone = "bad",
  way,
  children,
}: {
  tone?: string;
  way?: ComponentChildren;
  children: ComponentChildren;
}) => (
  <div class={`alarm ${tone}`} role="alert">
    <p>{children}</p>
    {way}
  </div>
);

const PHASES = {
  starting: "It has not reached its database or store yet, and serves no agent.",
  stopping: "It takes no new connection.",
};

export function Alarms({ data: status, error }: Reading<Answers["status"]>) {
  const canSign = useCanSign();
  const { phase = "serving", fence, freeze, countdowns = [] } = status ?? {};
  const way = (words: string, button: ComponentChildren) => (canSign ? button : <Command words={words} />);
  return (
    <div class="alarms">
      {error && (
        <Alarm tone="warn">
          <b>Not live.</b> {error} What you see may be out of date.
        </Alarm>
      )}
      {phase !== "serving" && !error && (
        <Alarm tone="warn">
          <b>The gateway is {phase}.</b> {PHASES[phase]}
        </Alarm>
      )}
      {fence && (
        <Alarm way={<Command words="fence status" />}>
          <b>Fenced.</b> Writes and undo are refused until a person reconciles: {fence.causes.join("; ")}.
        </Alarm>
      )}
      {freeze && (
        <Alarm
          way={way(
            "thaw",
            <Sign act="thaw" request={{ id: freeze.id }}>
              Thaw
            </Sign>,
          )}
        >
          <b>Frozen</b> since <Time at={freeze.at} />. No agent can write{freeze.reason && `: ${freeze.reason}`}.
        </Alarm>
      )}
      {countdowns.map(({ id, name, run, endsAt }) => (
        <Alarm
          key={id}
          way={way(
            `cancel ${id}`,
            <Sign act="cancel" request={{ id }}>
              Cancel it
            </Sign>,
          )}
        >
          <b>{name}</b> of <RunLink id={run} /> starts at <Time at={endsAt} />, and cannot be undone.
        </Alarm>
      ))}
    </div>
  );
}
