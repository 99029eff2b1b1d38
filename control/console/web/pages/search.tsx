import { VERDICTS } from "../../../../policy/verdict.ts";
import { useAnswer } from "../api.ts";
import { Field, Form, TimeField, timeOf } from "../parts/fields.tsx";
import { Heading, Loaded } from "../parts/frame.tsx";
import { Timeline } from "../parts/lists.tsx";
import { timeText } from "../parts/words.tsx";
import { edgeOf, FILTERS, hrefOf, type Place } from "../place.ts";

function search(values: Record<string, string[] | undefined>): void {
  const filter: Place = Object.fromEntries(FILTERS.map((name) => [name, values[name]?.[0]]));
  location.hash = hrefOf({ page: "search", ...filter, since: timeOf(filter.since), until: timeOf(filter.until) });
}

export function Search({ place }: { place: Place }) {
  const { text, table, key, path, of: run, since, until } = place;
  const verdict = VERDICTS.find((one) => one === place.verdict);
  const filter = { text, table, key, path, run, verdict, since, until };
  const times = { from: since && timeText(since), until: until && timeText(until) };
  const more = Object.entries({ key, path, run, verdict, ...times }).flatMap(([name, value]) =>
    value ? `${name} ${value}` : [],
  );
  // The keys of rows are read from the database's images, which is too much for every second.
  const found = useAnswer("actions", { ...filter, before: edgeOf(place.before) }, table && key && "once");
  return (
    <>
      <Heading title="Search">All actions of all runs. Text matches whole words.</Heading>
      <section class="card" role="search">
        <Form onValues={search}>
          <Field label="Text" name="text" key={`text ${text}`} value={text} placeholder="delete payments" />
          <Field label="Table or bucket" name="table" key={`table ${table}`} value={table} placeholder="orders" />
          {/* It closes after a search, or a phone would have no room for what was found. */}
          <details key={JSON.stringify(filter)}>
            <summary>More filters{more.length > 0 && `: ${more.join(", ")}`}</summary>
            <div class="fields">
              <Field label="Key" name="key" value={key} placeholder="an object's, or a row's in that table" />
              <Field label="Path" name="path" value={path} placeholder="src/prices.csv" />
              <Field label="Run" name="of" value={run} placeholder="run_…" pattern="\s*[\w\-]+\s*" />
              <label class="field">
                Verdict
                <select name="verdict">
                  <option value="">any</option>
                  {VERDICTS.map((one) => (
                    <option key={one} selected={one === verdict}>
                      {one}
                    </option>
                  ))}
                </select>
              </label>
              <TimeField label="From" name="since" value={since} />
              <TimeField label="Until" name="until" value={until} />
            </div>
          </details>
          <div class="buttons">
            <button class="primary">Search</button>
            <a class="button" href={hrefOf({ page: "search" })}>
              Clear
            </a>
          </div>
        </Form>
      </section>
      <section class="card">
        <Loaded reading={found}>
          {(page) => (
            <Timeline
              page={page}
              place={place}
              none={page.older ? "None of these matches. There are older ones." : "No action matches."}
            />
          )}
        </Loaded>
      </section>
    </>
  );
}
