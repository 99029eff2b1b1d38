import { useRef } from "preact/hooks";
import { setPass } from "../api.ts";
import { Command } from "../parts/words.tsx";

export function SignIn({ wasRefused }: { wasRefused: boolean }) {
  const field = useRef<HTMLInputElement>(null);
  function submit(event: Event) {
    event.preventDefault();
    setPass(field.current?.value.trim() ?? null);
  }
  return (
    <main class="sign-in">
      <form class="card" onSubmit={submit}>
        <h1 class="brand">
          <img src="icon.svg" alt="" /> Belay
        </h1>
        {wasRefused && (
          <p class="notice bad" role="alert">
            That link has expired, or the token is not this gateway's.
          </p>
        )}
        <p>For a link that signs you in, run this where the gateway runs:</p>
        <Command words="console" />
        <label for="token">Or give the operator's token</label>
        <input id="token" ref={field} type="password" required pattern="\s*[!-~]+\s*" autocomplete="off" autofocus />
        <p class="muted">It is BELAY_OPERATOR_TOKEN, or else operator.token in the home.</p>
        <button class="primary">Open the console</button>
      </form>
    </main>
  );
}
