import { runLabel, tally } from "../../../../base/text.ts";
import { decisionText } from "../../../../recovery/decision-words.ts";
import type { Answers } from "../api.ts";
import { hrefOf, type Place } from "../place.ts";
import { Empty, Pager } from "./frame.tsx";
import { Icon } from "./icon.tsx";
import { Badge, Score, Time, timeText, toneOf } from "./words.tsx";

export const ENTRIES = { sql: "SQL", s3: "Object", mcp: "Tool", shell: "Shell" };

export const EntryMark = ({ entry }: { entry: keyof typeof ENTRIES }) => (
  <span class={`entry ${entry}`} role="img" aria-label={ENTRIES[entry]} title={ENTRIES[entry]}>
    <Icon name={entry} />
  </span>
);

export const RunList = ({ items, complete }: Pick<Answers["runs"], "items" | "complete">) => (
  <div class="runs">
    <div class="row labels" aria-hidden="true">
      <span>Run</span>
      <span class="wide">Started</span>
      <span>Actions</span>
      <span>Ceiling</span>
      <span>Monitor</span>
    </div>
    {items.map(({ id, name, depth, createdAt, counts, ceiling, state, revokedAt }) => (
      <a key={id} class="row" href={hrefOf({ run: id })}>
        <span class={depth > 0 ? "name child" : "name"} style={{ marginLeft: `${Math.min(depth, 6) * 22}px` }}>
          <b>
            <bdi>{name ? runLabel({ id, name }) : "unnamed"}</bdi>
          </b>
          <small>
            <code>{id}</code>
            {depth > 0 && " · sub-agent"}
            {revokedAt && " · revoked"}
          </small>
        </span>
        <span class="wide muted">
          <Time at={createdAt} />
        </span>
        <span class="counts">
          {Object.entries(counts).map(
            ([status, count]) =>
              count > 0 && (
                <span key={status} class={toneOf(status)}>
                  <b>{tally(count)}</b> {status}
                </span>
              ),
          )}
        </span>
        <Score {...ceiling} />
        <span class="state">
          <Badge word={state} />
        </span>
      </a>
    ))}
    {!complete && <Empty>Some sub-agents are left out. "belay runs" lists them all.</Empty>}
  </div>
);

export function Timeline({
  page: { items, older },
  place,
  none,
}: {
  page: Answers["actions"];
  place: Place;
  none: string;
}) {
  return (
    <div class="timeline">
      <Pager place={place} older={older} />
      {items.length === 0 && <Empty>{none}</Empty>}
      {items.map(
        ({ id, at, entry, text, run, runName, effects, moreEffects, why, status, state, decision, band, score }) => {
          const isRefused = status === "held" || status === "blocked";
          const facts =
            isRefused || band !== "automatic"
              ? why.slice(0, 1)
              : [...effects, moreEffects > 0 && `${moreEffects} more`];
          const notes = status === "held" && decision?.by.length ? [decisionText(decision, timeText)] : facts;
          return (
            <a
              key={id}
              class="row"
              href={hrefOf({ ...place, action: id })}
              aria-current={id === place.action || undefined}
            >
              <Time at={at} />
              <EntryMark entry={entry} />
              <span class="name">
                <code class={state}>{text || "(its text has been erased)"}</code>
                <small>
                  {run !== place.run && <bdi class="who">{runName}</bdi>}
                  {notes.filter(Boolean).join(" · ")}
                </small>
              </span>
              <span class="wide">
                <Score band={band} score={score} />
              </span>
              <span class="state">
                <Badge word={state} />
              </span>
            </a>
          );
        },
      )}
      {items.length > 10 && <Pager place={place} older={older} />}
    </div>
  );
}
