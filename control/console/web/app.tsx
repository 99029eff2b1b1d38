import type { FunctionComponent } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { tally } from "../../../base/text.ts";
import { type Answers, setPass, useAnswer } from "./api.ts";
import { Approvals } from "./pages/approvals.tsx";
import { Capabilities } from "./pages/capabilities.tsx";
import { Coverage } from "./pages/coverage.tsx";
import { Keys } from "./pages/keys.tsx";
import { Machines } from "./pages/machines.tsx";
import { Manifests } from "./pages/manifests.tsx";
import { Overview } from "./pages/overview.tsx";
import { Run } from "./pages/run.tsx";
import { Search } from "./pages/search.tsx";
import { ActionPanel } from "./parts/action.tsx";
import { Alarms } from "./parts/alarms.tsx";
import { Icon, type IconName } from "./parts/icon.tsx";
import { Status } from "./parts/words.tsx";
import { hrefOf, type Place } from "./place.ts";

interface Page {
  page: IconName;
  title: string;
  View: FunctionComponent<{ place: Place }>;
  /** The total that asks for a person's attention. */
  total?: keyof Answers["status"]["totals"];
}

const HOME: Page = { page: "runs", title: "Runs", View: Overview };
const PAGES: Page[] = [
  HOME,
  { page: "approvals", title: "Approvals", View: Approvals, total: "approvals" },
  { page: "search", title: "Search", View: Search },
  { page: "manifests", title: "Manifests", View: Manifests, total: "outstanding" },
  { page: "capabilities", title: "Capabilities", View: Capabilities, total: "requests" },
  { page: "recovery", title: "Recovery", View: Machines, total: "doubts" },
  { page: "coverage", title: "Coverage", View: Coverage },
  { page: "keys", title: "Keys", View: Keys },
];
/** A narrow screen shows so many, and the rest on request. */
const ALWAYS_SHOWN = 3;
const THEMES = ["system", "light", "dark"];

function ThemeButton() {
  const { dataset } = document.documentElement;
  const [theme, setTheme] = useState(dataset.theme ?? "system");
  function turn() {
    dataset.theme = THEMES[(THEMES.indexOf(theme) + 1) % THEMES.length] ?? "system";
    localStorage.setItem("belay-theme", dataset.theme);
    setTheme(dataset.theme);
  }
  return <button onClick={turn}>Theme: {theme}</button>;
}

export function App({ place }: { place: Place }) {
  const reading = useAnswer("status", {});
  const { data: status, error } = reading;
  const [showsAll, setShowsAll] = useState(false);
  const hidden = PAGES.slice(ALWAYS_SHOWN).reduce((sum, { total }) => sum + ((total && status?.totals[total]) || 0), 0);
  const pulse = error ? "Not live" : !status ? "Connecting" : status.phase === "serving" ? "Live" : "Not ready";
  const current = PAGES.find(({ page }) => page === (place.approval ? "approvals" : place.page)) ?? HOME;
  const View = place.run ? Run : current.View;
  const main = useRef<HTMLElement>(null);
  const held = status?.totals.approvals;
  useEffect(() => {
    document.title = `${held ? `(${tally(held)}) ` : ""}${current.title} · Belay`;
  }, [current, held]);
  useEffect(() => {
    main.current?.scrollTo(0, 0);
    if (document.activeElement === document.body || showsAll) main.current?.focus();
    setShowsAll(false);
  }, [current, place.run, place.approval, place.before]);

  return (
    <Status.Provider value={status}>
      <button class="skip" onClick={() => main.current?.focus()}>
        Skip to the content
      </button>
      <header class={showsAll ? "side open" : "side"}>
        <a class="brand" href="#">
          <img src="icon.svg" alt="" /> Belay
        </a>
        <nav aria-label="Pages">
          {PAGES.map(({ page, title, total }) => (
            <a key={page} href={hrefOf({ page })} aria-current={page === current.page ? "page" : undefined}>
              <Icon name={page} /> {title}
              {total && !!status?.totals[total] && <span class="count">{tally(status.totals[total])}</span>}
            </a>
          ))}
        </nav>
        <button class="more" aria-expanded={showsAll} onClick={() => setShowsAll(!showsAll)}>
          <Icon name="more" /> More {hidden > 0 && <span class="count">{tally(hidden)}</span>}
        </button>
        <p role="status" class={`pulse ${error ? "bad" : pulse === "Live" ? "good" : "warn"}`}>
          {pulse}
        </p>
        <footer>
          {status && (
            <p>
              Mode <b>{status.mode}</b>
            </p>
          )}
          {!!status?.databases.length && (
            <p>
              {status.databases.length > 1 ? "Databases" : "Database"} <b>{status.databases.join(", ")}</b>
            </p>
          )}
          {status?.signedInAs && (
            <p>
              Signed in as <b>{status.signedInAs}</b>
            </p>
          )}
          <ThemeButton />
          <button onClick={() => setPass(null)}>Sign out</button>
        </footer>
      </header>
      <div class="work">
        <Alarms {...reading} />
        <div class="panes">
          <main ref={main} tabIndex={-1}>
            <View place={place} />
          </main>
          {place.action && <ActionPanel key={place.action} id={place.action} place={place} />}
        </div>
      </div>
    </Status.Provider>
  );
}
