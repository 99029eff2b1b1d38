import { useRef } from "preact/hooks";
import { setPass } from "../api.ts";
import { Sign } from "../parts/sign.tsx";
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
            That sign-in has ended, or the token is not this gateway's.
          </p>
        )}
        <Sign act="sign-in" request={{}} look="primary" onDone={({ pass }) => setPass(pass)}>
          Sign in with a passkey
        </Sign>
        <p>Without one, run this where the gateway runs. Its link lets you read, and make a passkey:</p>
        <Command words="console" />
        <label for="token">Or give the operator's token</label>
        <input id="token" ref={field} type="password" required pattern="\s*[!-~]+\s*" autocomplete="off" />
        <p class="muted">It is BELAY_OPERATOR_TOKEN, or else operator.token in the home.</p>
        <button>Open the console</button>
      </form>
    </main>
  );
}
