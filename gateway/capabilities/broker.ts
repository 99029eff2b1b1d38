import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Capability, CommandLine } from "../../authority/capabilities/capability.ts";
import { secretNames, type Catalog } from "../../authority/capabilities/catalog.ts";
import { assertGrantHolds, coveringGrants, issueToken, redeemToken, type IssuedToken } from "../../authority/tokens.ts";
import { Refused, UsageError } from "../../base/errors.ts";
import type { Environment } from "../../base/variables.ts";
import type { GateParts } from "../path/gatekeeper.ts";
import { assertOwnCommand, sandboxOf } from "../shell/confinement.ts";
import { notify } from "../../recovery/notifications.ts";
import { Attempt } from "./attempt.ts";
import { countDown } from "./countdown.ts";
import { launch, type Output } from "./launch.ts";
import { stage } from "./stage.ts";

export interface BrokerParts extends GateParts {
  catalog: Catalog;
  /** The gateway's own variables, which hold the secrets. */
  variables: Environment;
}

export interface ExecRequest {
  name: string;
  command: string[];
  cwd: string;
  /** Without one, the gateway obtains one for exactly this command. */
  token?: string;
}

export interface ExecCaller {
  onWaiting: (waiting: { action: string; delayMs: number }) => void;
  onOutput: Output;
  left: AbortSignal;
}

function fit(capability: Capability, command: CommandLine) {
  const match = capability.recognise(command);
  if (!match) throw new Refused(`it is not a command that ${capability.name} covers`);
  if (match.objection) throw new Refused(match.objection);
  return match;
}

/** Holds the secrets, and uses them for runs that have a grant. */
export class Broker {
  readonly #running = new Set<Promise<unknown>>();

  constructor(private readonly parts: BrokerParts) {}

  get secrets(): string[] {
    return secretNames(this.parts.catalog).flatMap((name) => this.parts.variables[name] || []);
  }

  issue(run: string, name: string, context: string[]): Promise<IssuedToken> {
    const { ttlMs } = this.#capability(name);
    const attempt = new Attempt(this.parts, run, name, ["belay", "token", name, ...context], "no token was issued");
    return attempt.guard(() => issueToken(this.parts.ledger, { run, name, context }, ttlMs));
  }

  /** For an agent framework that runs the command itself, and so gets no secret. */
  async redeem(run: string, name: string, command: CommandLine, token: string): Promise<{ action: string }> {
    const capability = this.#capability(name);
    const attempt = new Attempt(this.parts, run, name, command, "the command must not run");
    const allowed = await attempt.guard(async () => {
      const claim = { run, name, context: fit(capability, command).context };
      return attempt.admitUnder(await redeemToken(this.parts.ledger, token, claim));
    });
    await attempt.record(allowed, "agent");
    return { action: attempt.id };
  }

  async execute(
    run: string,
    request: ExecRequest,
    caller: ExecCaller,
  ): Promise<{ action: string; exitStatus: number }> {
    const scratch = await mkdtemp(join(tmpdir(), "belay-exec-"));
    const running = this.#execute(run, request, caller, scratch).finally(() =>
      rm(scratch, { recursive: true, force: true }),
    );
    this.#running.add(running);
    return running.finally(() => this.#running.delete(running));
  }

  /** Waits until the commands whose callers have left are on record. */
  async close(): Promise<void> {
    await Promise.allSettled(this.#running);
  }

  async #execute(run: string, { name, command, cwd, token }: ExecRequest, caller: ExecCaller, scratch: string) {
    const { ledger, variables } = this.parts;
    const capability = this.#capability(name);
    const attempt = new Attempt(this.parts, run, name, command, "the command did not run");
    const { allowed, staged } = await attempt.guard(async () => {
      const match = fit(capability, command);
      const claim = { run, name, context: match.context };
      // A run without a grant learns nothing of the gateway's files, and one whose command cannot start loses no use.
      await coveringGrants(ledger, claim);
      const sandbox = sandboxOf(this.parts.settings.home, run);
      if (sandbox) assertOwnCommand(sandbox, cwd, command);
      const ready = await stage({ capability, match, command, cwd, scratch, variables });
      const id = await redeemToken(ledger, token ?? (await issueToken(ledger, claim, capability.ttlMs)).token, claim);
      await this.#pause(attempt, ready.destination, caller);
      const admitted = await attempt.admitUnder(id);
      await assertGrantHolds(ledger, id, claim);
      return { allowed: admitted, staged: ready };
    });
    await attempt.record(allowed, "gateway");
    const exitStatus = await launch(staged, this.secrets, caller.onOutput, caller.left);
    await attempt.note("exit", { exitStatus });
    return { action: attempt.id, exitStatus };
  }

  async #pause({ id, run, name, text: command }: Attempt, destination: string | undefined, caller: ExecCaller) {
    const { ledger, log, settings } = this.parts;
    const delayMs = settings.execDelayMs;
    const announce = () => {
      const what = destination ? `${command} (to ${destination})` : command;
      const text = `In ${delayMs / 1000} s, run ${run} uses ${name} for: ${what}. "belay cancel ${id}" stops it.`;
      log.warn({ run, action: id }, text);
      const event = { event: "exec", text, run, action: id, name };
      void notify(this.parts, event, { run });
      caller.onWaiting({ action: id, delayMs });
    };
    const endsAt = new Date(Date.now() + delayMs).toISOString();
    await countDown(ledger, { id, run, name, endsAt }, announce, caller.left);
  }

  #capability(name: string): Capability {
    const capability = this.parts.catalog.get(name);
    if (capability) return capability;
    throw new UsageError(`No command runs under ${name}. The names are: ${[...this.parts.catalog.keys()].join(", ")}.`);
  }
}
