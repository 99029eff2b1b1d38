import type { Action } from "../../../../ledger/actions/records.ts";
import { describeEffect } from "../../../../oracle/effect.ts";
import { OBLIGATIONS, outcomeOf, type Proof } from "../../../../oracle/proof.ts";
import { directFirst } from "../../../../recovery/direct-first.ts";
import { Lines, Section } from "./frame.tsx";
import { Badge, Mark, toneOf } from "./words.tsx";

export const Obligations = ({ proof }: { proof: Proof }) => (
  <ul class="checks proof">
    {OBLIGATIONS.map((name) => (
      <li key={name}>
        <Mark tone={toneOf(outcomeOf(proof, name))} label={outcomeOf(proof, name)} />
        <b>{name}</b>
        <span>{proof.evidence[name]}</span>
      </li>
    ))}
  </ul>
);

/** Belay's own findings about an action, as against what the agent sent. */
export function Findings({ action: { verdict, grounds, reasons, rules, effects, proof } }: { action: Action }) {
  return (
    <>
      <Section title={`Verdict: ${verdict}`}>
        <Lines lines={[...new Set([...grounds, ...reasons])]} />
        {rules.map((rule) => (
          <p key={rule.id}>
            Rule <code>{rule.id}</code> <Badge word={rule.verdict} />
          </p>
        ))}
      </Section>
      {effects.length > 0 && (
        <Section title="Effects">
          <Lines
            lines={directFirst(effects).map(
              (effect) => describeEffect(effect) + (effect.indirect ? " (indirect)" : ""),
            )}
          />
        </Section>
      )}
      <Section title="Proof">{proof ? <Obligations proof={proof} /> : <p class="muted">No proof was made.</p>}</Section>
    </>
  );
}
