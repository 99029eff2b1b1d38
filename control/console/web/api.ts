import { useEffect, useState } from "preact/hooks";
import { printable } from "../../../base/text.ts";
import type { Answers, Questions } from "../readers.ts";

export type { Answers, Questions };

const REFRESH_MS = 1000;
/** A gateway that is paused or cut off takes the request, and never answers. */
const PATIENCE_MS = 3000;
const PASS = "belay-pass";
const SILENT = "The gateway does not answer.";

export const pass = (): string | null => sessionStorage.getItem(PASS);

/** Not a cookie, which would go to every other port of this host as well, an agent's own server included. */
export function setPass(value: string | null): void {
  if (value === null) sessionStorage.removeItem(PASS);
  else sessionStorage.setItem(PASS, value);
  dispatchEvent(new Event("pass"));
}

/** Every text is escaped as it arrives, so that no view can forget to. Only line ends and tabs stay. */
export const parse = (json: string) =>
  JSON.parse(json, (_key, value: unknown) =>
    typeof value === "string" ? value.replaceAll("\r\n", "\n").replace(/[^\n\t]+/g, printable) : value,
  );

export async function post(path: string, body: unknown, signal?: AbortSignal): Promise<Response> {
  const headers = { authorization: `Bearer ${pass()}`, "content-type": "application/json" };
  const response = await fetch(path, { method: "POST", headers, body: JSON.stringify(body), signal }).catch(() => {
    throw new Error(SILENT);
  });
  if (response.status === 401) setPass("");
  if (response.ok) return response;
  const isOurs = response.headers.get("content-type")?.includes("json");
  throw new Error(isOurs ? parse(await response.text()).error : `${SILENT} A proxy gave status ${response.status}.`);
}

export const ask = async <Name extends keyof Answers>(name: Name, question: Questions[Name]): Promise<Answers[Name]> =>
  parse(await (await post(`api/${name}`, question)).text());

export interface Reading<Data> {
  data?: Data;
  error?: string;
}

/** Asks again every second while the tab can be seen. What is costly passes `onceFor`, and is asked when that changes. */
export function useAnswer<Name extends keyof Answers>(
  name: Name,
  question: Questions[Name],
  onceFor?: string | number,
): Reading<Answers[Name]> {
  const key = JSON.stringify([name, question, onceFor]);
  const [state, setState] = useState<Reading<Answers[Name]> & { key?: string; text?: string }>({});
  useEffect(() => {
    const left = new AbortController();
    const isLive = onceFor === undefined;
    let timer: number | undefined;
    async function read(isFirst: boolean) {
      try {
        if (isFirst || !document.hidden) {
          const signal = AbortSignal.any([left.signal, ...(isLive ? [AbortSignal.timeout(PATIENCE_MS)] : [])]);
          const text = await (await post(`api/${name}`, question, signal)).text();
          setState((last) => (last.key === key && last.text === text ? last : { key, text, data: parse(text) }));
        }
      } catch (error) {
        if (left.signal.aborted) return;
        const message = error instanceof Error && !(error instanceof DOMException) ? error.message : SILENT;
        setState((last) => ({ key, error: message, data: last.key === key ? last.data : undefined }));
      }
      if (isLive && !left.signal.aborted) timer = window.setTimeout(() => void read(false), REFRESH_MS);
    }
    void read(true);
    return () => {
      left.abort();
      clearTimeout(timer);
    };
  }, [key]);
  return state.key === key ? state : {};
}
