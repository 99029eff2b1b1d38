import { createContext } from "preact";
import { useContext, useState } from "preact/hooks";
import { printable } from "../../../../base/text.ts";
import type { Rating } from "../../../../oracle/assess.ts";
import type { Answers } from "../api.ts";
import { hrefOf } from "../place.ts";
import { Icon } from "./icon.tsx";

export const Status = createContext<Answers["status"] | undefined>(undefined);

const TONES = {
  good: "automatic allow committed stable ok applied approved used",
  warn: "assisted warn hold held degraded manual pending unknown partly-undone prepared committing sent expired",
  bad: "impossible block blocked lost failed outstanding diverged contained denied partial duplicate conflicting",
};
export type Tone = keyof typeof TONES | "plain";

export const toneOf = (word: string): Tone =>
  (["good", "warn", "bad"] as const).find((tone) => TONES[tone].split(" ").includes(word)) ?? "plain";

export const Badge = ({ word, tone = toneOf(word) }: { word: string; tone?: Tone }) => (
  <span class={`badge ${tone}`}>{word}</span>
);

export const Mark = ({ tone, label }: { tone: Tone; label: string }) => (
  <span class={`mark ${tone}`} role="img" aria-label={label} title={label}>
    <Icon name={tone} />
  </span>
);

export const Score = ({ band, score }: Rating) => (
  <span class={`score ${toneOf(band)}`} title={`Recoverability: ${score} of 100`}>
    <span class="meter">
      <i style={{ width: `${score}%` }} />
    </span>
    {band} <b>{score}</b>
  </span>
);

export function timeText(at: string): string {
  const time = new Date(at);
  const isToday = time.toDateString() === new Date().toDateString();
  const day = isToday ? "" : `${time.toLocaleDateString("en", { month: "short", day: "numeric" })} `;
  return day + time.toLocaleTimeString("en", { hourCycle: "h23" });
}

export const Time = ({ at }: { at: string }) => (
  <time dateTime={at} title={new Date(at).toString()}>
    {timeText(at)}
  </time>
);

export const RunLink = ({ id, name }: { id: string; name?: string | null }) => (
  <a href={hrefOf({ run: id })} title={id}>
    <bdi>{name ?? id}</bdi>
  </a>
);

/** For a person to run in a terminal. */
export function Command({ words }: { words: string }) {
  const text = printable((useContext(Status)?.command ?? "belay ") + words.replace(/^belay /, ""));
  const [copied, setCopied] = useState("");
  const copy = () => void navigator.clipboard.writeText(text).then(() => setCopied(text));
  return (
    <div class="command">
      <code>{text}</code>
      {isSecureContext && (
        <button onClick={copy} aria-live="polite">
          {copied === text ? "Copied" : "Copy"}
        </button>
      )}
    </div>
  );
}
