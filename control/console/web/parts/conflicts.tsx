import { printable } from "../../../../base/text.ts";
import type { Conflict, Resolution } from "../../../../capture/undo-plan.ts";
import { RESOLUTIONS } from "../../../../recovery/undo-words.ts";
import type { Answers } from "../api.ts";
import { type Version, Versions } from "./diff.tsx";
import { Section } from "./frame.tsx";

export type Offered = Answers["plan"]["conflicts"][number];
export type Choices = Record<string, Resolution>;

export const MOST_LISTED = 50;

export function Clash({ conflict: { table, key, reason, before, agent, current } }: { conflict: Conflict }) {
  const row = Object.entries(key ?? {})
    .map((pair) => printable(pair.join("=")))
    .join(", ");
  const title = table === null ? reason : `${table}${row && ` (${row})`}: ${reason}`;
  if (!before && !agent && !current) return <p class="notice bad">{title}</p>;
  const versions = Object.entries({ before, "agent left": agent, now: current }).map(([name, values]): Version => [
    values ? name : `${name}: none`,
    name === "now" ? "warn" : "plain",
    values ?? {},
  ]);
  return <Versions title={title} groups={[versions]} />;
}

const titled = (choice: Resolution) => choice.replace(/^./, (first) => first.toUpperCase());

export function Conflicts(props: { conflicts: Offered[]; choices: Choices; onChoices: (choices: Choices) => void }) {
  const { conflicts, choices, onChoices } = props;
  const choose = (choice: Resolution, among: Offered[]) =>
    onChoices({ ...choices, ...Object.fromEntries(among.map(({ id }) => [id, choice])) });
  const offering = (choice: Resolution) => conflicts.filter((conflict) => conflict.choices.includes(choice));
  return (
    <Section title={conflicts.length > MOST_LISTED ? `The first ${MOST_LISTED} conflicts` : "Conflicts"}>
      {conflicts.length > 1 && (
        <div class="buttons">
          {[...new Set(conflicts.flatMap((conflict) => conflict.choices))].map((choice) => (
            <button key={choice} onClick={() => choose(choice, offering(choice))}>
              {titled(choice)} all {offering(choice).length}
            </button>
          ))}
        </div>
      )}
      {conflicts.slice(0, MOST_LISTED).map((conflict) => (
        <fieldset key={conflict.id} class="conflict" aria-label={conflict.reason}>
          <Clash conflict={conflict} />
          {conflict.choices.length === 0 && <p class="muted">No choice settles it. Mend its cause, and plan again.</p>}
          {conflict.choices.map((choice) => (
            <label key={choice}>
              <input
                type="radio"
                name={conflict.id}
                checked={choices[conflict.id] === choice}
                onChange={() => choose(choice, [conflict])}
              />
              <span>
                <b>{titled(choice)}:</b> {RESOLUTIONS[choice]}
              </span>
            </label>
          ))}
        </fieldset>
      ))}
    </Section>
  );
}
