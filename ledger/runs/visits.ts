// Which of several databases a run has connected to. Their records come late, so this is how one that is down is ruled out.
import { appendEntry } from "../chain/chain.ts";
import { chunks, type Store } from "../storage/tables.ts";

const KIND = "run.connected";

export function visitRecords(store: Store) {
  async function visitedBy(runs: string[]): Promise<string[]> {
    const resources: string[] = [];
    for (const batch of chunks(runs)) {
      const entries = store.selectFrom("entry").select("evidence").where("subject", "in", batch);
      for (const { evidence } of await entries.where("kind", "=", KIND).execute())
        resources.push(JSON.parse(evidence).resource);
    }
    return resources;
  }
  return {
    visitedBy,

    async noteVisit(run: string, resource: string): Promise<void> {
      if (!(await visitedBy([run])).includes(resource))
        await appendEntry(store, { kind: KIND, run, subject: run, evidence: { resource } });
    },
  };
}
