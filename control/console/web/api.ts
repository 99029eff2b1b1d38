import { useEffect, useState } from "preact/hooks";
import { printable } from "../../../base/text.ts";
import type { Answers, Question } from "../readers.ts";

export type { Answers };

const REFRESH_MS = 1000;
const PASS = "belay-pass";

export const pass = (): string | null => sessionStorage.getItem(PASS);

/** Not a cookie, which would go to every other port of this host as well, an agent's own server included. */
export function setPass(value: string | null): void {
  if (value === null) sessionStorage.removeItem(PASS);
  else sessionStorage.setItem(PASS, value);
  dispatchEvent(new Event("pass"));
}

/** Every text is escaped as it arrives, so that no view can forget to. Only line ends and tabs stay. */
const escaped = (_key: string, value: unknown) =>
  typeof value === "string" ? value.replaceAll("\r\n", "\n").replace(/[^\n\t]+/g, printable) : value;

async function fetchAnswer(path: string, signal: AbortSignal): Promise<string> {
  const response = await fetch(path, { signal, headers: { authorization: `Bearer ${pass()}` } }).catch(() => {
    throw new Error("The gateway does not answer.");
  });
  if (response.status === 401) setPass("");
  const text = await response.text();
  if (response.ok) return text;
  const isOurs = response.headers.get("content-type")?.includes("json");
  throw new Error(isOurs ? JSON.parse(text, escaped).error : `The answer had status ${response.status}.`);
}

export interface Reading<Data> {
  data?: Data;
  error?: string;
}

/** Asks again every second while the tab can be seen. What is costly passes `onceFor`, and is asked when that changes. */
export function useAnswer<Name extends keyof Answers>(
  name: Name,
  question: Question = {},
  onceFor?: string | number,
): Reading<Answers[Name]> {
  const path = `api/${name}?${new URLSearchParams(Object.entries(question).filter(([, value]) => value))}`;
  const [state, setState] = useState<Reading<Answers[Name]> & { path?: string; text?: string }>({});
  useEffect(() => {
    const left = new AbortController();
    let timer: number | undefined;
    async function ask(isFirst: boolean) {
      try {
        if (isFirst || !document.hidden) {
          const text = await fetchAnswer(path, left.signal);
          setState((last) =>
            last.path === path && last.text === text ? last : { path, text, data: JSON.parse(text, escaped) },
          );
        }
      } catch (error) {
        if (left.signal.aborted) return;
        const message = error instanceof Error ? error.message : String(error);
        setState((last) => ({ path, error: message, data: last.path === path ? last.data : undefined }));
      }
      if (onceFor === undefined && !left.signal.aborted) timer = window.setTimeout(() => void ask(false), REFRESH_MS);
    }
    void ask(true);
    return () => {
      left.abort();
      clearTimeout(timer);
    };
  }, [path, onceFor]);
  return state.path === path ? state : {};
}
