import type { ComponentChildren } from "preact";
import type { Reading } from "../api.ts";
import { hrefOf, type Place } from "../place.ts";

type Holding<Props = object> = Props & { children?: ComponentChildren };

export const Heading = ({ title, children }: Holding<{ title: string }>) => (
  <header class="heading">
    <h1>{title}</h1>
    <p>{children}</p>
  </header>
);

export const Card = ({ title, aside, children }: Holding<{ title: ComponentChildren; aside?: ComponentChildren }>) => (
  <section class="card">
    <header>
      <h2>{title}</h2>
      {aside && <div class="aside">{aside}</div>}
    </header>
    {children}
  </section>
);

export const Section = ({ title, children }: Holding<{ title: string }>) => (
  <section class="section">
    <h3>{title}</h3>
    {children}
  </section>
);

export const Empty = ({ children }: Holding) => <p class="empty">{children}</p>;

export const Lines = ({ lines }: { lines: string[] }) => (
  <ul class="lines">
    {lines.map((line) => (
      <li key={line}>{line}</li>
    ))}
  </ul>
);

export function Loaded<Data>({
  reading,
  children,
}: {
  reading: Reading<Data>;
  children: (data: Data) => ComponentChildren;
}) {
  const { data, error } = reading;
  return (
    <>
      {error && (
        <p class="notice bad" role="alert">
          {error}
          {data !== undefined && " What follows may be out of date."}
        </p>
      )}
      {data !== undefined ? children(data) : !error && <Empty>Loading…</Empty>}
    </>
  );
}

export function Pager({
  place,
  older,
  field = "before",
}: {
  place: Place;
  older?: string;
  field?: "before" | "runsBefore";
}) {
  const trail = place[field]?.split(".") ?? [];
  const link = (label: string, edges: string[]) => (
    <a class="button" href={hrefOf({ ...place, [field]: edges.join(".") })}>
      {label}
    </a>
  );
  if (!older && trail.length === 0) return null;
  return (
    <nav class="pager" aria-label="Paging">
      {trail.length > 1 && link("Newest", [])}
      {trail.length > 0 && link("Newer", trail.slice(0, -1))}
      {older && link("Older", [...trail, older])}
    </nav>
  );
}
