import { isDeepStrictEqual } from "node:util";
import { messageOf } from "../base/errors.ts";
import type { Logger } from "../base/log.ts";
import { compilePolicy, loadPolicy, readPolicyFile, type Policy, type PolicySettings } from "./policy.ts";

const RELOAD_MS = 500;

/** The policy in force. It reads the file afresh, since a watcher loses a file that is renamed over or relinked. */
export class PolicySource {
  /** A new object after each reload, so that it can key a cache. */
  current: Policy;
  #lastFault: string | undefined;
  readonly #timer: NodeJS.Timeout | undefined;

  /** Throws if the file is broken. */
  constructor(settings: PolicySettings, log: Logger) {
    this.current = loadPolicy(settings);
    if (settings.policyFile) this.#timer = setInterval(() => this.#reload(settings, log), RELOAD_MS).unref();
  }

  close(): void {
    clearInterval(this.#timer);
  }

  #reload({ policyFile, guardDefaults }: PolicySettings, log: Logger): void {
    try {
      const file = readPolicyFile(policyFile);
      if (!this.#lastFault && isDeepStrictEqual(file, this.current.file)) return;
      this.current = compilePolicy(file, guardDefaults);
      this.#lastFault = undefined;
      log.info({ file: policyFile, rules: file.rules.length }, "Reloaded the policy file.");
    } catch (error) {
      const fault = messageOf(error);
      if (fault !== this.#lastFault) log.error(`${fault} The previous rules stay in force.`);
      this.#lastFault = fault;
    }
  }
}
