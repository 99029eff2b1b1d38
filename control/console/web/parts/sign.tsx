// Buttons that take a passkey's signature, and the command that does the same.
import type { ComponentChildren } from "preact";
import { useContext, useLayoutEffect, useRef, useState } from "preact/hooks";
import { hrefOf } from "../place.ts";
import { type News, type Outcomes, type Requests, signFor } from "../sign.ts";
import { Icon } from "./icon.tsx";
import { Command, Status } from "./words.tsx";

export function useCanSign(): boolean {
  const passkeys = useContext(Status)?.passkeys;
  return !!passkeys?.enrolled && new URL(passkeys.url).origin === location.origin;
}

/** Runs one piece of work at a time, and keeps the last one's error. */
export function useAttempt() {
  const [state, setState] = useState<{ isBusy?: boolean; error?: string }>({});
  function attempt(work: () => Promise<unknown>): void {
    if (state.isBusy) return;
    setState({ isBusy: true });
    work().then(
      () => setState({}),
      (error: unknown) => setState({ error: error instanceof Error ? error.message : String(error) }),
    );
  }
  const failure = state.error && (
    <p class="notice bad" role="alert">
      {state.error}
    </p>
  );
  return { attempt, isBusy: state.isBusy, failure };
}

interface Signing<Name extends keyof Requests> {
  act: Name;
  request: Requests[Name];
  look?: "primary" | "danger";
  onNews?: (news: News | undefined) => void;
  onDone?: (outcome: Outcomes[Name]) => void;
  children: ComponentChildren;
}

export function Sign<Name extends keyof Requests>({ act, request, look, onNews, onDone, children }: Signing<Name>) {
  const { attempt, isBusy, failure } = useAttempt();
  const button = useRef<HTMLButtonElement>(null);
  // What it signs often removes it, and the keyboard would then start again from the top.
  useLayoutEffect(() => {
    const element = button.current;
    return () => {
      if (document.activeElement === element)
        element?.closest<HTMLElement>("[tabindex]")?.focus({ preventScroll: true });
    };
  }, []);
  const sign = () =>
    signFor(act, request, onNews)
      .then(onDone)
      .finally(() => onNews?.(undefined));
  return (
    <>
      {/* A disabled button would drop the keyboard's focus. */}
      <button ref={button} type="button" class={look} aria-disabled={isBusy} onClick={() => attempt(sign)}>
        <Icon name="keys" /> {children}
      </button>
      {failure}
    </>
  );
}

/** The buttons where a passkey can sign, and otherwise the commands. */
export function Decide({ commands, children }: { commands: string[]; children?: ComponentChildren }) {
  const listed = commands.map((words) => <Command key={words} words={words} />);
  if (!useCanSign())
    return (
      <div class="decide">
        {listed}
        <small>
          With <a href={hrefOf({ page: "keys" })}>a passkey</a> you can do this here.
        </small>
      </div>
    );
  return (
    <div class="decide">
      <div class="buttons">{children}</div>
      <details>
        <summary>In a terminal</summary>
        {listed}
      </details>
    </div>
  );
}
