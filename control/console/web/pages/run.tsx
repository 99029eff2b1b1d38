import { counted } from "../../../../base/text.ts";
import { useAnswer } from "../api.ts";
import { Card, Loaded, Pager } from "../parts/frame.tsx";
import { Graph } from "../parts/graph.tsx";
import { RunList, Timeline } from "../parts/lists.tsx";
import { UndoPreview } from "../parts/undo.tsx";
import { RunLink, Time } from "../parts/words.tsx";
import { hrefOf, type Place } from "../place.ts";

const STATES = {
  degraded: "Something that changed since stands in the way of this run's undo. The undo preview shows what.",
  lost: "Part of what this run's undo needs is gone. The undo preview shows what.",
};

const Actions = ({ place }: { place: Place }) => (
  <section class="card">
    <Loaded reading={useAnswer("timeline", { id: place.run, before: place.before })}>
      {(page) => <Timeline page={page} place={place} none="This run has changed nothing yet." />}
    </Loaded>
  </section>
);

const Consequences = ({ place }: { place: Place }) => (
  <Card title="What led to what" aside="Point at a node to follow it">
    <Loaded reading={useAnswer("graph", { id: place.run, before: place.before })}>
      {(graph) => (
        <>
          <Graph graph={graph} place={place} />
          <Pager place={place} older={graph.older} />
        </>
      )}
    </Loaded>
  </Card>
);

const Undo = ({ place }: { place: Place }) => <UndoPreview id={place.action ?? place.run ?? ""} />;

const TABS = [
  ["timeline", "Timeline", Actions],
  ["graph", "Consequences", Consequences],
  ["undo", "Undo preview", Undo],
] as const;

export function Run({ place }: { place: Place }) {
  const [current, , View] = TABS.find(([tab]) => tab === place.tab) ?? TABS[0];
  return (
    <Loaded reading={useAnswer("run", { id: place.run })}>
      {({ run: { id, name, parent, createdAt, committedRows, state }, ...tree }) => (
        <>
          <header class="heading">
            <h1>
              <a href="#">Runs</a> <bdi>{name ?? id}</bdi>
            </h1>
            <p>
              Started <Time at={createdAt} />
              {parent && (
                <>
                  {" "}
                  under <RunLink id={parent} />
                </>
              )}
              , with {counted(committedRows, "changed row")} in effect.
            </p>
          </header>
          {state !== "stable" && <p class={`notice ${state === "lost" ? "bad" : "warn"}`}>{STATES[state]}</p>}
          <section class="card">
            <RunList {...tree} />
          </section>
          <nav class="tabs" aria-label="Views of this run">
            {TABS.map(([tab, title]) => (
              <a key={tab} href={hrefOf({ run: id, tab })} aria-current={tab === current ? "page" : undefined}>
                {title}
              </a>
            ))}
          </nav>
          <View place={place} />
        </>
      )}
    </Loaded>
  );
}
