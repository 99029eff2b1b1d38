// The ways to stop agents: all of them, or one run.
import { useContext, useState } from "preact/hooks";
import { Decide, Sign } from "./sign.tsx";
import { Status } from "./words.tsx";

export function Freeze() {
  const [reason, setReason] = useState("");
  if (useContext(Status)?.freeze !== undefined) return null;
  return (
    <details class="card brake">
      <summary>Freeze all agents</summary>
      <div class="body">
        <p>Every agent's writes are refused until someone thaws. Reads and undo go on.</p>
        <Decide commands={["freeze"]}>
          <label class="field">
            What agents are told
            <input value={reason} maxLength={500} onInput={({ currentTarget }) => setReason(currentTarget.value)} />
          </label>
          <Sign act="freeze" request={{ reason }} look="danger">
            Freeze
          </Sign>
        </Decide>
      </div>
    </details>
  );
}

export function StopRun({ run }: { run: string }) {
  const [isStopped, setStopped] = useState(false);
  return (
    <details class="card brake">
      <summary>Stop this run</summary>
      <div class="body">
        <p>
          Stopping closes its connections and its sub-agents', and they can connect again. Revoking also withdraws their
          credentials for good. Their work stays, and can be undone.
        </p>
        <Decide commands={[`run stop ${run}`, `run revoke ${run}`]}>
          <Sign act="stop" request={{ run, revoke: false }} onDone={() => setStopped(true)}>
            Stop
          </Sign>
          <Sign act="stop" request={{ run, revoke: true }} look="danger">
            Revoke
          </Sign>
        </Decide>
        <p role="status">{isStopped && "Stopped. The gateway closes the connections."}</p>
      </div>
    </details>
  );
}
