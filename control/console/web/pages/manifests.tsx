import { nextCommands, type Purpose } from "../../../../gateway/manifests/next-commands.ts";
import { describeEffect } from "../../../../oracle/effect.ts";
import { type Answers, useAnswer } from "../api.ts";
import { Decision } from "../parts/decision.tsx";
import { Card, Empty, Heading, Lines, Loaded, Section } from "../parts/frame.tsx";
import { Obligations } from "../parts/proof.tsx";
import { Badge, Command, RunLink, Score, Time } from "../parts/words.tsx";
import { hrefOf } from "../place.ts";

type Manifest = Answers["manifests"][number];

const LEAD_INS: Partial<Record<Purpose, string>> = {
  approve: "Nothing has been changed.",
  execute: "It is signed. To execute it:",
  settle: "It is being committed, or was interrupted. To settle it:",
  undo: "It can be taken back.",
  compensate: "Mend the cause, then try the compensation again:",
};

function Prepared(manifest: Manifest) {
  const { id, run, runName, state: standing, reason, createdAt, steps, proof, approval } = manifest;
  const [next] = nextCommands(manifest);
  const pages: Partial<Record<Purpose, [label: string, href: string]>> = {
    approve: ["Decide on it", hrefOf({ approval: approval.id })],
    undo: ["Preview its undo", hrefOf({ run, tab: "undo", undo: id })],
  };
  const [label, href] = (next && pages[next.purpose]) ?? [];
  return (
    <Card
      title={
        <>
          <Badge word={standing} /> <code>{id}</code>
        </>
      }
      aside={
        <>
          <Score {...manifest} /> <RunLink id={run} name={runName} /> <Time at={createdAt} />
        </>
      }
    >
      <div class="body halves">
        <div>
          {reason && standing !== "denied" && <p class="notice warn">{reason}</p>}
          {steps.map(({ action, kind, text, state, effects, outstanding, obstacles }, at) => (
            <Section key={action} title={`${at + 1}. ${kind}`}>
              {text && <pre>{text}</pre>}
              <Lines lines={[...effects.map(describeEffect), ...obstacles]} />
              <Badge word={outstanding ? "outstanding" : state} />
            </Section>
          ))}
        </div>
        <div>
          {proof && (
            <Section title="Proof">
              <Obligations proof={proof} />
            </Section>
          )}
          <Section title="Approval">
            <Decision decision={approval} />
          </Section>
        </div>
      </div>
      {next && (
        <footer>
          <p>{LEAD_INS[next.purpose]}</p>
          {href ? (
            <a class="button primary" href={href}>
              {label}
            </a>
          ) : (
            <Command words={next.words} />
          )}
        </footer>
      )}
    </Card>
  );
}

export const Manifests = () => (
  <>
    <Heading title="Manifests">
      Effects that were prepared together, under one approval. "belay manifests" lists older ones too.
    </Heading>
    <Loaded reading={useAnswer("manifests", {})}>
      {(all) =>
        all.length === 0 ? (
          <div class="card">
            <Empty>No manifest has been prepared.</Empty>
          </div>
        ) : (
          all.map((manifest) => <Prepared key={manifest.id} {...manifest} />)
        )
      }
    </Loaded>
  </>
);
