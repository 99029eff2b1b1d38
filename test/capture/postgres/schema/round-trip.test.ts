import { describe, expect, test } from "vitest";
import { wholeDatabase } from "../../../support/dump.ts";
import { type Case, CLINIC, UNDOABLE } from "./cases.ts";
import { MIGRATIONS } from "./migration-cases.ts";
import { sharedGateway } from "./shared-gateway.ts";

const FOR_SUPERUSERS = /^(owners|move an extension|.*triggers (switched )?off.*)$/;
/** The undo of a redo runs inverses that were derived twice over. A case of each way to bring something back tries that. */
const UNDONE_TWICE =
  /^(drop the schema|write, drop|a lossy|a block with row|make and attach|a trigger refreshes|labels of the run)/;

function roundTrips(roles: "owner" | "superuser", cases: Case[]) {
  const startWith = sharedGateway(roles);
  const dumps = new Map<string, Awaited<ReturnType<typeof wholeDatabase>>>();

  test.for(cases)(
    "%s: commits under guarantee, and undo and redo are exact",
    async ([name, queries, setup = CLINIC]) => {
      const scene = await startWith(setup);
      if (UNDOABLE.some(([title]) => title === name)) await scene.allowSilencing();
      const before = dumps.get(setup) ?? (await wholeDatabase(scene.direct));
      dumps.set(setup, before);
      for (const query of queries) await scene.agent.query(query);
      const after = await wholeDatabase(scene.direct);
      expect(after).not.toEqual(before);
      expect((await scene.actions()).filter(({ band }) => band !== "automatic")).toEqual([]);
      expect((await scene.planUndo({ exact: true })).conflicts).toEqual([]);

      for (const direction of ["undo", "redo", ...(UNDONE_TWICE.test(name) ? ["undo" as const] : [])] as const) {
        expect((await scene.undo({ direction, exact: true })).conflicts, direction).toEqual([]);
        expect(await wholeDatabase(scene.direct), direction).toEqual(direction === "undo" ? before : after);
      }
    },
  );
}

const needsSuperuser = ([name]: Case) => FOR_SUPERUSERS.test(name);

// In this order, so that the migrations run before the owner may silence triggers.
describe("as the owner", () => {
  roundTrips("owner", [...MIGRATIONS, ...UNDOABLE.filter((one) => !needsSuperuser(one))]);
});
describe("as a superuser", () => {
  roundTrips("superuser", UNDOABLE.filter(needsSuperuser));
});
