import { useContext } from "preact/hooks";
import { tally } from "../../../../base/text.ts";
import { useAnswer } from "../api.ts";
import { Freeze } from "../parts/brakes.tsx";
import { Card, Empty, Heading, Loaded, Pager } from "../parts/frame.tsx";
import { RunList, Timeline } from "../parts/lists.tsx";
import { Status } from "../parts/words.tsx";
import { edgeOf, hrefOf, type Place } from "../place.ts";

const TILES = [
  ["runs", "Runs", "runs", "plain"],
  ["troubled", "Harder to undo than they were", "runs", "warn"],
  ["approvals", "Held for approval", "approvals", "warn"],
  ["doubts", "Actions in doubt", "recovery", "bad"],
] as const;

export function Overview({ place }: { place: Place }) {
  const totals = useContext(Status)?.totals;
  return (
    <>
      <Heading title="Runs">What agents are doing, and what can still be taken back.</Heading>
      <div class="tiles">
        {TILES.map(([total, label, page, tone]) => (
          <a key={total} class={`card tile ${totals?.[total] ? tone : "plain"}`} href={hrefOf({ page })}>
            {label} <b>{totals ? tally(totals[total]) : "–"}</b>
          </a>
        ))}
      </div>
      <Freeze />
      <Card title="Runs and their sub-agents" aside="A run's ceiling is the score of its least recoverable action">
        <Loaded reading={useAnswer("runs", { before: edgeOf(place.runsBefore) })}>
          {(runs) => (
            <>
              <Pager place={place} older={runs.older} field="runsBefore" />
              {runs.items.length > 0 ? (
                <RunList {...runs} />
              ) : (
                <Empty>There are no runs yet. "belay run start" makes one.</Empty>
              )}
            </>
          )}
        </Loaded>
      </Card>
      <Card title="Latest actions">
        <Loaded reading={useAnswer("actions", { before: edgeOf(place.before) })}>
          {(page) => <Timeline page={page} place={place} none="No agent has changed anything yet." />}
        </Loaded>
      </Card>
    </>
  );
}
