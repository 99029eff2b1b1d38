// From choosing what to undo, through its conflicts and a signature, to the outcome.
import { useEffect, useRef, useState } from "preact/hooks";
import { counted } from "../../../../base/text.ts";
import { undoWords } from "../../../../recovery/undo-command.ts";
import { ending, size } from "../../../../recovery/undo-words.ts";
import { type Answers, type Questions, useAnswer } from "../api.ts";
import type { News, Outcomes } from "../sign.ts";
import { type Choices, Conflicts, type Offered } from "./conflicts.tsx";
import { Card, Loaded, Section } from "./frame.tsx";
import { Left, PlanDetails } from "./plan.tsx";
import { ScopeForm } from "./scope.tsx";
import { Decide, Sign } from "./sign.tsx";

type Question = Questions["plan"];

function optionsOf({ id, tables, columns, where, since, until, exact, onConflict = "abort" }: Question) {
  const [from, to] = [since, until].map((time) => (time ? new Date(time) : undefined));
  const selection = tables || columns ? { tables, columns, where } : undefined;
  return { id, direction: "undo" as const, onConflict, exact, since: from, until: to, selection };
}

function reveal(element: HTMLElement | null): void {
  element?.scrollIntoView({ block: "nearest" });
}

const Progress = ({ news }: { news: News }) => (
  <div class="progress" role="status" ref={reveal}>
    {"progress" in news ? (
      <>
        <progress value={news.progress.done} max={news.progress.total || 1} /> {news.progress.phase}
      </>
    ) : (
      `Waiting, with nothing locked, for ${news.waitingFor}`
    )}
  </div>
);

function Outcome({ outcome, question }: { outcome: Outcomes["undo"]; question: Question }) {
  const notice = useRef<HTMLParagraphElement>(null);
  useEffect(() => notice.current?.focus(), []);
  const isWhole = !outcome.actionsLeft && outcome.conflictCount === 0 && outcome.irreversible.length === 0;
  return (
    <>
      <p
        ref={notice}
        tabIndex={-1}
        role="status"
        class={`notice ${outcome.blocked ? "bad" : isWhole ? "good" : "warn"}`}
      >
        <b>{ending(outcome, optionsOf(question))}</b>
      </p>
      {outcome.conflictCount > 0 && (
        <Section title={outcome.blocked ? "What stopped it" : "What was left, and why"}>
          <Left plan={outcome} />
        </Section>
      )}
      <PlanDetails plan={outcome} applied={outcome.applied} />
    </>
  );
}

interface Planning {
  plan: Answers["plan"];
  question: Question;
  /** The conflicts that earlier plans listed, and that a choice has settled. */
  settled: Offered[];
  replan: (changes: Partial<Question>, settled: Offered[]) => void;
}

function Plan({ plan, question, settled, replan }: Planning) {
  const [choices, setChoices] = useState<Choices>(question.resolutions ?? {});
  const [news, setNews] = useState<News | undefined>(undefined);
  const [outcome, setOutcome] = useState<Outcomes["undo"] | undefined>(undefined);
  if (outcome) return <Outcome outcome={outcome} question={question} />;

  const { blocked, actions, conflictCount, digest } = plan;
  const conflicts = [...new Map([...settled, ...plan.conflicts].map((one) => [one.id, one])).values()];
  const isChanged = JSON.stringify(choices) !== JSON.stringify(question.resolutions ?? {});
  const decided = conflicts.filter(({ id }) => id in choices);
  return (
    <>
      <p
        role="status"
        class={`notice ${blocked ? "bad" : conflictCount + plan.irreversible.length > 0 ? "warn" : "good"}`}
      >
        {blocked && actions > 0 ? (
          <>
            <b>Blocked by {counted(conflictCount, "conflict")}.</b> Decide on each, or leave them for later.
          </>
        ) : (
          <b>{ending(plan, optionsOf(question))}</b>
        )}
      </p>
      {conflicts.length > 0 && <Conflicts conflicts={conflicts} choices={choices} onChoices={setChoices} />}
      <div class="buttons">
        {isChanged && (
          <button class="primary" onClick={() => replan({ resolutions: choices }, decided)}>
            Plan with these choices
          </button>
        )}
        {blocked && actions > 0 && question.onConflict !== "skip" && (
          <button onClick={() => replan({ resolutions: choices, onConflict: "skip" }, decided)}>
            Leave the rest for later
          </button>
        )}
      </div>
      <PlanDetails plan={plan} />
      {!blocked && !isChanged && actions > 0 && (
        <Section title="Undo it">
          {/* The command cannot carry the choices, and under "abort" it asks for them. */}
          <Decide
            commands={[undoWords(optionsOf(decided.length > 0 ? { ...question, onConflict: "abort" } : question))]}
          >
            <Sign act="undo" request={{ undo: question, digest }} look="danger" onNews={setNews} onDone={setOutcome}>
              Undo {size(plan)}
            </Sign>
          </Decide>
          {news && <Progress news={news} />}
        </Section>
      )}
    </>
  );
}

/** Planning reads every row that was touched, so it is done on request and not every second. */
export function Undo({ id }: { id: string }) {
  const [{ question, settled, round }, setAsked] = useState({
    question: { id } as Question,
    settled: [] as Offered[],
    round: 0,
  });
  const card = useRef<HTMLDivElement>(null);
  function start(next: Question, kept: Offered[] = []) {
    setAsked({ question: next, settled: kept, round: round + 1 });
    // The button that was pressed is about to go.
    if (card.current?.contains(document.activeElement)) card.current.focus();
  }
  const replan: Planning["replan"] = (changes, kept) => start({ ...question, ...changes }, kept);
  const { resolutions: _, onConflict: __, ...scope } = question;
  return (
    <>
      <ScopeForm forUndo onScope={(chosen) => start({ id, ...chosen })} />
      <Card
        title={
          <>
            Undo of {id.startsWith("run_") ? "the run" : id.startsWith("man_") ? "one manifest" : "one action"}{" "}
            <code>{id}</code>
          </>
        }
        aside={<button onClick={() => start(scope)}>Plan again</button>}
      >
        <div class="body" ref={card} tabIndex={-1}>
          <Loaded reading={useAnswer("plan", question, round)}>
            {(plan) => <Plan key={round} {...{ plan, question, settled, replan }} />}
          </Loaded>
        </div>
      </Card>
    </>
  );
}
