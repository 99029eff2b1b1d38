import { useLayoutEffect, useRef } from "preact/hooks";
import { stillStands, wasApplied } from "../../../../ledger/actions/records.ts";
import { directRowsFirst } from "../../../../recovery/direct-first.ts";
import { type Answers, useAnswer } from "../api.ts";
import { hrefOf, type Place } from "../place.ts";
import { Decision } from "./decision.tsx";
import { RowDiff, SchemaChange } from "./diff.tsx";
import { Loaded, Section } from "./frame.tsx";
import { Icon } from "./icon.tsx";
import { ENTRIES } from "./lists.tsx";
import { Findings } from "./proof.tsx";
import { Badge, RunLink, Score, Time } from "./words.tsx";

const IMAGES_GONE = { expired: "Its images have expired", forgotten: "Its images were erased on request" };

const Changes = ({ action: { id, status, effects } }: { action: Answers["action"] }) => (
  <Loaded reading={useAnswer("changes", { id }, status)}>
    {({ rows, moreRows, schema }) => (
      <>
        {schema.length > 0 && (
          <Section title="Schema">
            {schema.map((diff, at) => (
              <SchemaChange key={at} {...diff} />
            ))}
          </Section>
        )}
        {rows.length > 0 && (
          <Section title="Changes">
            <RowDiff rows={directRowsFirst(rows, effects)} />
            {moreRows && <p class="muted">Only the first {rows.length} are shown.</p>}
          </Section>
        )}
      </>
    )}
  </Loaded>
);

function Details({ action }: { action: Answers["action"] }) {
  const { id, run, runName, entry, at, status, state, decision, images, statements, approval } = action;
  return (
    <>
      <p class="facts">
        <Badge word={state} /> <Score {...action} />
        <span>
          {ENTRIES[entry]} at <Time at={at} /> in <RunLink id={run} name={runName} />
        </span>
      </p>
      {decision && <Decision decision={decision} />}
      {(images === "expired" || images === "forgotten") && (
        <p class="notice bad">{IMAGES_GONE[images]}, so it can no longer be undone.</p>
      )}
      {statements.length > 0 && (
        <Section title="The agent sent">
          {statements.map((text, index) => (
            <pre key={index}>{text}</pre>
          ))}
        </Section>
      )}
      {images === "kept" && <Changes action={action} />}
      <Findings action={action} />
      {approval && (
        <Section title="Authority">
          <code>{approval}</code>
        </Section>
      )}
      <p class="section buttons">
        {decision?.status === "pending" && (
          <a class="button primary" href={hrefOf({ approval: decision.id })}>
            Decide on it
          </a>
        )}
        {stillStands(status) && images === "kept" && (
          <a class="button" href={hrefOf({ run, tab: "undo", undo: id })}>
            Preview its undo
          </a>
        )}
        {wasApplied(status) && (
          <a class="button" href={hrefOf({ run, tab: "impact", undo: id })}>
            Its impact
          </a>
        )}
      </p>
    </>
  );
}

export function ActionPanel({ id, place }: { id: string; place: Place }) {
  const panel = useRef<HTMLElement>(null);
  useLayoutEffect(() => {
    const opener = document.activeElement;
    panel.current?.focus();
    return () => {
      if (opener instanceof HTMLElement && !document.activeElement?.closest("main, .side"))
        setTimeout(() => opener.focus());
    };
  }, []);
  return (
    <aside class="panel" ref={panel} tabIndex={-1} aria-label="Action">
      <header>
        <h2>
          Action <code>{id}</code>
        </h2>
        <a class="close" href={hrefOf({ ...place, action: undefined })} aria-label="Close">
          <Icon name="bad" />
        </a>
      </header>
      <Loaded reading={useAnswer("action", { id })}>{(action) => <Details action={action} />}</Loaded>
    </aside>
  );
}
