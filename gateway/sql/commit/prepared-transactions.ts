import type { Hazard } from "../../../oracle/effect.ts";
import type { Statement } from "../classify/parse.ts";
import type { TransactionControl } from "../classify/types.ts";

/** PREPARE TRANSACTION is proved like a commit, so a run may finish its own. Anyone else's has an unknown effect. */
export class PreparedTransactions {
  /** `proved` is shared by the gateway's connections, since any of a run's may finish what another prepared. */
  constructor(
    private readonly run: string,
    private readonly proved: Set<string>,
  ) {}

  hazardOf({ control }: Statement): Hazard | undefined {
    if (control?.kind !== "commit-prepared" && control?.kind !== "rollback-prepared") return undefined;
    if (this.proved.has(this.#name(control.gid))) return undefined;
    return { kind: "outside", reason: "it ends a prepared transaction that this run is not known to have prepared" };
  }

  /** Notes a statement that has succeeded. */
  follow(control: TransactionControl): void {
    if (control.kind === "prepare") this.proved.add(this.#name(control.gid));
    else if ("gid" in control) this.proved.delete(this.#name(control.gid));
  }

  #name(gid: string): string {
    return `${this.run} ${gid}`;
  }
}
