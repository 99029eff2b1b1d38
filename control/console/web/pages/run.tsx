import { runLabel } from "../../../../base/text.ts";
import { type Answers, useAnswer } from "../api.ts";
import { StopRun } from "../parts/brakes.tsx";
import { Card, Loaded, Pager } from "../parts/frame.tsx";
import { Graph } from "../parts/graph.tsx";
import { Impact } from "../parts/impact.tsx";
import { RunList, Timeline } from "../parts/lists.tsx";
import { WhatIsLeft } from "../parts/plan.tsx";
import { Undo } from "../parts/undo.tsx";
import { RunLink, Time } from "../parts/words.tsx";
import { edgeOf, hrefOf, type Place } from "../place.ts";

const STATES = {
  degraded: "Something that changed since stands in the way of this run's undo. The Undo tab shows what.",
  lost: "Part of what this run's undo needs is gone. The Undo tab shows what.",
};

interface Shown {
  id: string;
  place: Place;
}

const Actions = ({ id, place }: Shown) => (
  <section class="card">
    <Loaded reading={useAnswer("actions", { run: id, before: edgeOf(place.before) })}>
      {(page) => <Timeline page={page} place={place} none="This run has changed nothing yet." />}
    </Loaded>
  </section>
);

const Consequences = ({ id, place }: Shown) => (
  <Card title="What led to what" aside="Point at a node to follow it">
    <Loaded reading={useAnswer("graph", { id, before: edgeOf(place.before) })}>
      {(graph) => (
        <>
          <Pager place={place} older={graph.older} />
          <Graph graph={graph} place={place} />
        </>
      )}
    </Loaded>
  </Card>
);

const TABS = [
  ["timeline", "Timeline", Actions],
  ["graph", "Graph", Consequences],
  ["impact", "Impact", ({ id, place }: Shown) => <Impact key={place.undo} id={place.undo ?? id} />],
  ["undo", "Undo", ({ id, place }: Shown) => <Undo key={place.undo} id={place.undo ?? id} />],
] as const;

function Tree({ tree, place }: { tree: Answers["run"]; place: Place }) {
  const { run, parentName, standing, partly } = tree;
  const { id, parent, createdAt, state, revokedAt } = run;
  const [current, , View] = TABS.find(([tab]) => tab === place.tab) ?? TABS[0];
  return (
    <>
      <header class="heading">
        <h1>
          <a href="#">Runs</a> <bdi>{runLabel(run)}</bdi>
        </h1>
        <p>
          Started <Time at={createdAt} />
          {parent && (
            <>
              {" "}
              under <RunLink id={parent} name={parentName} />
            </>
          )}
          {revokedAt && (
            <>
              , and revoked at <Time at={revokedAt} />
            </>
          )}
          . {standing}
        </p>
      </header>
      {state !== "stable" && current !== "undo" && (
        <p class={`notice ${state === "lost" ? "bad" : "warn"}`}>{STATES[state]}</p>
      )}
      {!revokedAt && <StopRun run={id} />}
      <nav class="tabs" aria-label="Views of this run">
        {TABS.map(([tab, title]) => (
          <a key={tab} href={hrefOf({ run: id, tab })} aria-current={tab === current ? "page" : undefined}>
            {title}
          </a>
        ))}
      </nav>
      {current === "timeline" && (
        <>
          {partly > 0 && <WhatIsLeft run={id} partly={partly} />}
          <section class="card">
            <RunList {...tree} />
          </section>
        </>
      )}
      <View id={id} place={place} />
    </>
  );
}

export const Run = ({ place }: { place: Place }) => (
  <Loaded reading={useAnswer("run", { id: place.run ?? "" })}>{(tree) => <Tree tree={tree} place={place} />}</Loaded>
);
