import { tally } from "../../../../base/text.ts";
import type { Answers } from "../api.ts";
import { hrefOf, type Place } from "../place.ts";
import { Empty, Pager } from "./frame.tsx";
import { Icon } from "./icon.tsx";
import { Badge, Score, Time, toneOf } from "./words.tsx";

export const ENTRIES = { sql: "SQL", s3: "Object", mcp: "Tool", shell: "Shell" };

export const RunList = ({ items, complete }: Pick<Answers["runs"], "items" | "complete">) => (
  <div class="runs">
    <div class="row labels" aria-hidden="true">
      <span>Run</span>
      <span class="wide">Started</span>
      <span class="wide">Actions</span>
      <span>Ceiling</span>
      <span>Monitor</span>
    </div>
    {items.map(({ id, name, depth, createdAt, counts, ceiling, state, revokedAt }) => (
      <a key={id} class="row" href={hrefOf({ run: id })}>
        <span class={depth > 0 ? "name child" : "name"} style={{ marginLeft: `${Math.min(depth, 6) * 22}px` }}>
          <b>
            <bdi>{name ?? "unnamed"}</bdi>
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
        <span class="wide counts">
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
        <span>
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
  page: Answers["timeline"];
  place: Place;
  none: string;
}) {
  return (
    <div class="timeline">
      {items.length === 0 && <Empty>{none}</Empty>}
      {items.map(({ id, at, entry, text, run, runName, effects, moreEffects, why, status, band, score }) => {
        const isRefused = status === "held" || status === "blocked";
        const notes =
          isRefused || band !== "automatic" ? why.slice(0, 1) : [...effects, moreEffects > 0 && `${moreEffects} more`];
        return (
          <a
            key={id}
            class="row"
            href={hrefOf({ ...place, action: id })}
            aria-current={id === place.action || undefined}
          >
            <Time at={at} />
            <span class={`entry ${entry}`} role="img" aria-label={ENTRIES[entry]} title={ENTRIES[entry]}>
              <Icon name={entry} />
            </span>
            <span class="name">
              <code class={status}>{text || "(its text has been erased)"}</code>
              <small>
                {run !== place.run && <bdi class="who">{runName ?? run}</bdi>}
                {notes.filter(Boolean).join(" · ")}
              </small>
            </span>
            <span class="wide">
              <Score band={band} score={score} />
            </span>
            <span>
              <Badge word={status} />
            </span>
          </a>
        );
      })}
      <Pager place={place} older={older} />
    </div>
  );
}
